#include "runtime/cli/serve/connections.h"

#include "runtime/cli/serve/server.h"

#include <poll.h>
#include <pthread.h>
#include <sys/queue.h>
#include <sys/socket.h>
#include <time.h>

// Closing begins at HEADROOM below the limit. At BRAKING below it, each newcomer is held one pause longer
// than the last, while the rest wait in the socket's backlog. Together the pauses far outlast the grace.
enum { HEADROOM = 64, BRAKING = 48, PAUSE_NANOSECONDS = 10 * 1000 * 1000 };
static const double GRACE_SECONDS = 1; // for a new connection to send its request

typedef struct Connection {
  TAILQ_ENTRY(Connection) link;
  int socket;
  enum { IDLE, BUSY, CLOSING } state;
  double since;
} Connection;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static TAILQ_HEAD(, Connection) idle = TAILQ_HEAD_INITIALIZER(idle); // the oldest first
static unsigned open_count, closing_count;

static void leave_state(Connection *connection) {
  if (connection->state == IDLE) TAILQ_REMOVE(&idle, connection, link);
  closing_count -= connection->state == CLOSING;
}

static void become_idle(Connection *connection) {
  connection->state = IDLE;
  connection->since = seconds_now();
  TAILQ_INSERT_TAIL(&idle, connection, link);
}

// Each one's thread then sees the end of its input, as if the client had left.
static void close_idle_connections(unsigned most) {
  while (open_count - closing_count > most) {
    Connection *oldest = TAILQ_FIRST(&idle);
    if (!oldest || seconds_now() - oldest->since < GRACE_SECONDS) return;
    leave_state(oldest);
    if (poll(&(struct pollfd){oldest->socket, POLLIN}, 1, 0) > 0) { // it is its thread that is late
      become_idle(oldest);
      continue;
    }
    oldest->state = CLOSING;
    closing_count++;
    shutdown(oldest->socket, SHUT_RDWR);
  }
}

static Connection *add_connection(int socket, unsigned limit) {
  Connection *connection = resize(NULL, 1, sizeof *connection);
  connection->socket = socket;
  pthread_mutex_lock(&lock);
  open_count++;
  become_idle(connection);
  close_idle_connections(limit - HEADROOM);
  long pauses = (long)open_count - (limit - BRAKING);
  pthread_mutex_unlock(&lock);
  if (pauses > 0) nanosleep(&(struct timespec){.tv_nsec = pauses * PAUSE_NANOSECONDS}, NULL);
  return connection;
}

static void remove_connection(Connection *connection) {
  pthread_mutex_lock(&lock);
  leave_state(connection);
  open_count--;
  pthread_mutex_unlock(&lock);
  free(connection);
}

void track_connection(void *server, struct MHD_Connection *connection, void **context,
                      enum MHD_ConnectionNotificationCode code) {
  if (code == MHD_CONNECTION_NOTIFY_STARTED)
    *context =
        add_connection(MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd,
                       ((const Server *)server)->connection_limit);
  else
    remove_connection(*context);
}

void mark_connection(struct MHD_Connection *connection, bool is_busy) {
  Connection *own = MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
  pthread_mutex_lock(&lock);
  if (own->state != CLOSING) {
    leave_state(own);
    own->state = BUSY;
    if (!is_busy) become_idle(own);
  }
  pthread_mutex_unlock(&lock);
}
