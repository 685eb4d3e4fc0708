// Keeps room for new connections, by closing those that have gone longest without a request.
#pragma once

#include <microhttpd.h>
#include <stdbool.h>

// For MHD_OPTION_NOTIFY_CONNECTION, with the Server.
void track_connection(void *server, struct MHD_Connection *connection, void **context,
                      enum MHD_ConnectionNotificationCode code);

// Notes that a request has begun, been accepted or ended. A connection that is busy is never closed.
void mark_connection(struct MHD_Connection *connection, bool is_busy);
