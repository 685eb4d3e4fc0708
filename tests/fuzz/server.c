// Fuzzes `ingot serve`, from where libmicrohttpd has parsed the HTTP. The argument is a pack.
#include "runtime/cli/serve/access.h"
#include "tests/fakes/scripted_session.h"
#include "tests/fuzz/fuzz.h"

#include <string.h>

static Server *open_server(void) {
  static Task no_slots;
  static Server server = {"model", "key", .checks_host = true, .tasks = &no_slots};
  if (server.pack) return &server;
  ingot_pack *pack;
  EXPECT(fuzz_arguments[0] && !ingot_pack_open(fuzz_arguments[0], NULL, &pack, NULL));
  server.pack = pack;
  server.queue = queue_create(1);
  server.session = scripted_session(pack);
  script = (Script){.context = 1500, json_loads("[\"a\", 200, \"\\u00e9\"]", 0, NULL), .most_tokens = 6};
  return &server;
}

// Whatever a client sends, the fault is never the server's, and it is told why.
static char *text_of(Answer answer) {
  const json_t *message = json_object_get(json_object_get(answer.body, "error"), "message");
  EXPECT(answer.status < 400 || (answer.status < 500 && json_string_length(message)));
  return answer.body ? to_text(answer.body) : answer.text;
}

static void read_as_header(Server *server, const char *text) {
  free(text_of(check_caller(server, (Caller){.host = text})));
  free(text_of(check_caller(server, (Caller){.origin = text})));
  const char *slash = strrchr(text, '/');
  if (slash) free(text_of(check_caller(server, (Caller){.host = slash + 1, .origin = text})));
  free(text_of(check_key(server, text)));
  const Route *route = find_route(text);
  if (route && route->answer) free(text_of(route->answer(server, text)));
}

static Answer generate(Server *server, const Generation *generation, Job *job) {
  Task task = {server->session, job};
  Answer answer = generation->begin(server, &task);
  while (!answer.status) generation->advance(&task, &answer);
  if (task.state) generation->end(&task);
  return answer;
}

static bool post(Server *server, const char *path, const char *data, size_t size) {
  const Route *route = find_route(path);
  Job *job = queue_add(server->queue, (Request){route, fuzz_copy(data, size), size});
  EXPECT(job && queue_next(server->queue, NULL, false) == job);
  Answer answer = route->work ? route->work(server, job) : generate(server, route->generation, job);
  job_finish(job, answer.status, text_of(answer));
  job_release(job);
  return answer.status == 200;
}

static bool fuzz_server(const char *data, size_t size) {
  Server *server = open_server();
  char *text = strndup(data, size);
  read_as_header(server, text);
  free(text);
  bool is_answered = post(server, "/v1/chat/completions", data, size);
  is_answered |= post(server, "/v1/chat/completions/input_tokens", data, size);
  is_answered |= post(server, "/v1/completions", data, size);
  is_answered |= post(server, "/v1/responses", data, size);
  return post(server, "/v1/decide", data, size) || is_answered;
}

const FuzzTarget FUZZ_TARGETS[] = {{"server", fuzz_server}, {0}};
