/* Keeps PMIx's own leaks from failing a program that was built with AddressSanitizer or LeakSanitizer. */
#pragma once

/* Exempts from the leak check everything allocated by this thread, or by threads that it starts. Does nothing
 * in a program without that check. */
void fs_pmix_ignore_leaks(void);
