/* Asks the kernel whose process is at the other end of a TCP connection within this host. */
#pragma once

#include <stdbool.h>

/* Whether `fd`, accepted from `listener` on IPv4, comes from anything but a live socket of this user's. It is
 * false on a kernel that does not tell, which is one without sock_diag(7). */
bool fs_socket_is_another_users(int listener, int fd);
