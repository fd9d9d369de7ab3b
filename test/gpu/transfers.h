/* A transfer as data, so that one check serves the calls of the host, of streams and of kernels. */
#ifndef TEST_GPU_TRANSFERS_H
#define TEST_GPU_TRANSFERS_H

#include "harness.h"

enum Move { PUT, PUT_NBI, PUT_SIGNAL, PUT_SIGNAL_NBI, GET, GET_NBI, IPUT, IGET, MOVES };

struct Transfer {
    Move move;
    void *dest;
    const void *source;
    size_t count;
    ptrdiff_t dest_stride, source_stride;
    uint64_t *signal, value;
    int signal_op, pe;
    dim3 shape;
};

/* All the transfers of one type and form. */
struct Family {
    const char *name;
    Form form;
    size_t element_bytes;
    bool strided;
    void (*issue)(const Transfer &, cudaStream_t);
};

std::vector<Family> kernel_families();

/* The cases of a switch on t.move, whose calls are named P_putB_nbiF and so on. */
/* clang-format off */
#define MOVE_ENDS(T) (T *)t.dest, (const T *)t.source
#define MOVE_SIGNAL t.count, t.signal, t.value, t.signal_op, t.pe
#define CONTIGUOUS_MOVES(P, B, F, T, TAIL)                                                                \
    case PUT: P##_put##B##F(MOVE_ENDS(T), t.count, t.pe TAIL()); break;                                   \
    case PUT_NBI: P##_put##B##_nbi##F(MOVE_ENDS(T), t.count, t.pe TAIL()); break;                         \
    case PUT_SIGNAL: P##_put##B##_signal##F(MOVE_ENDS(T), MOVE_SIGNAL TAIL()); break;                     \
    case PUT_SIGNAL_NBI: P##_put##B##_signal_nbi##F(MOVE_ENDS(T), MOVE_SIGNAL TAIL()); break;             \
    case GET: P##_get##B##F(MOVE_ENDS(T), t.count, t.pe TAIL()); break;                                   \
    case GET_NBI: P##_get##B##_nbi##F(MOVE_ENDS(T), t.count, t.pe TAIL()); break;                         \
    default: break;
#define ALL_MOVES(P, B, F, T, TAIL)                                                                       \
    case IPUT: P##_iput##B##F(MOVE_ENDS(T), t.dest_stride, t.source_stride, t.count, t.pe TAIL()); break; \
    case IGET: P##_iget##B##F(MOVE_ENDS(T), t.dest_stride, t.source_stride, t.count, t.pe TAIL()); break; \
    CONTIGUOUS_MOVES(P, B, F, T, TAIL)
/* clang-format on */
constexpr bool CONTIGUOUS_MOVES_STRIDE = false, ALL_MOVES_STRIDE = true;

#endif
