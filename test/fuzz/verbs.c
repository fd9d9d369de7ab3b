/* Feeds the verbs transport's parser what a peer might say, and checks what the transport then relies on. */
#include "test/fuzz/fuzz.h"
#include "transports/verbs/wire.h"

static void use(const fs_verbs_message *word)
{
    static const fs_verbs_message mine = {
        .kind = FS_VERBS_OFFER,
        .count = 2,
        .ports = {{.place = {0, {{[10] = 0xff, 0xff, 198, 18, 0, 1}, 120}}, .index = 1},
                  {.place = {1, {{0xfe, 0x80, [15] = 1}, 64}}, .index = 0}}};
    fs_error error;
    int here, there;
    CHECK(word->count <= FS_MOST_PORTS && word->on_gpu <= 1);
    for (int i = 0; i < word->count; i++)
        CHECK(word->ports[i].mtu >= 1 && word->ports[i].mtu <= 5 && word->ports[i].reads >= 1);
    if (word->kind == FS_VERBS_OFFER && fs_verbs_choose(&mine, word, &here, &there, &error) == 0) {
        CHECK(here >= 0 && here < mine.count && there >= 0 && there < word->count);
        CHECK(mine.ports[here].place.is_infiniband == word->ports[there].place.is_infiniband);
    }
    if (word->kind == FS_VERBS_CHOICE && fs_verbs_check_choice(&mine, word, &error) == 0)
        CHECK(word->count == 1 && word->chosen < mine.count);
}

static void parse(const fs_blob *incoming)
{
    static fs_blob said;
    for (int kind = FS_VERBS_OFFER; kind <= FS_VERBS_KEY; kind++) {
        fs_verbs_message word;
        fs_error error;
        if (fs_verbs_read_message(incoming, (fs_verbs_kind)kind, &word, &error))
            continue;
        use(&word);
        fs_verbs_write_message(&word, &said);
        CHECK(said.bytes == incoming->bytes && memcmp(said.data, incoming->data, said.bytes) == 0);
    }
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static fs_blob incoming;
    if (size == 0 || size > sizeof incoming.data)
        return 0;
    incoming.bytes = size;
    memcpy(incoming.data, data, size);
    parse(&incoming);

    /* A short run seldom guesses a whole word, so the input also serves as edits to a sound one. */
    fs_verbs_message sound = {.kind = (uint8_t)(FS_VERBS_OFFER + data[0] % FS_VERBS_KEY)};
    sound.count = sound.kind == FS_VERBS_OFFER ? 1 + data[0] / 8 : sound.kind == FS_VERBS_CHOICE;
    for (int i = 0; i < sound.count; i++)
        sound.ports[i] = (fs_verbs_address){.mtu = 1, .reads = 1};
    fs_verbs_write_message(&sound, &incoming);
    for (size_t i = 1; i + 1 < size; i += 2)
        incoming.data[data[i]] = data[i + 1];
    parse(&incoming);
    return 0;
}
