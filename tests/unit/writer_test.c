// The pack writer: the same bytes on any number of threads, and never a partial file.
#include "compiler/pack/writer.h"

#include <dirent.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>

enum { SECTION_SIZE = 3 * PACK_PIECE_SIZE + 5, ROOM = 4 * PACK_PIECE_SIZE };

typedef struct {
  uint64_t failing_from; // an offset; 0 for never
  int signal;            // raised there, instead of failing
} Trouble;

static char folder[32], path[64];

static bool fill(void *user, unsigned worker, uint64_t offset, void *piece, size_t size, Error *error) {
  (void)worker;
  const Trouble *trouble = user;
  if (trouble->failing_from && offset >= trouble->failing_from) {
    if (trouble->signal) (void)raise(trouble->signal);
    (void)snprintf(error->message, sizeof error->message, "piece %d", (int)(offset / PACK_PIECE_SIZE));
    return false;
  }
  for (size_t i = 0; i < size; i += 1000) ((char *)piece)[i] = (char)((offset + i) % 251);
  return true;
}

static bool write_pack(unsigned threads, Trouble trouble, Error *error) {
  PackWriter *writer = pack_writer_open(path, error);
  if (!writer) return false;
  if (pack_writer_add(writer, PACK_SECTION_METADATA, 0, "odd", 3, error) &&
      pack_writer_stream(writer, PACK_SECTION_WEIGHTS, 0, SECTION_SIZE, fill, &trouble, threads, error))
    return pack_writer_commit(writer, error);
  pack_writer_abandon(writer);
  return false;
}

static size_t read_file(char *bytes) {
  FILE *file = fopen(path, "rb");
  size_t size = fread(bytes, 1, ROOM, file);
  assert_int_equal(fclose(file), 0);
  return size;
}

static int count_files(void) {
  DIR *listing = opendir(folder);
  int count = 0;
  for (struct dirent *entry; (entry = readdir(listing));) count += entry->d_name[0] != '.';
  closedir(listing);
  return count;
}

static void assert_only_the_old_file_is_there(void) {
  static char bytes[ROOM];
  assert_int_equal(read_file(bytes), 3);
  assert_int_equal(count_files(), 1);
}

static int set_up(void **state) {
  (void)state;
  (void)snprintf(folder, sizeof folder, "writer-XXXXXX");
  (void)snprintf(path, sizeof path, "%s/model.ingot", mkdtemp(folder));
  FILE *file = fopen(path, "wb");
  (void)fputs("old", file);
  return fclose(file);
}

static int tear_down(void **state) {
  (void)state;
  return unlink(path) || rmdir(folder);
}

// The writer sets up signals at its first use, so these run before any use in this process.
static int status_of_child(Trouble trouble, rlim_t file_size_limit) {
  pid_t child = fork();
  if (child == 0) {
    if (trouble.signal) (void)signal(trouble.signal, SIG_DFL);
    if (file_size_limit) setrlimit(RLIMIT_FSIZE, &(struct rlimit){file_size_limit, file_size_limit});
    Error error;
    _exit(!write_pack(2, trouble, &error) && strstr(error.message, "cannot write") ? 1 : 0);
  }
  int status;
  assert_int_equal(waitpid(child, &status, 0), child);
  return status;
}

static void a_signal_or_a_full_disk_leaves_the_old_file(void **state) {
  (void)state;
  const int signals[] = {SIGINT, SIGTERM};
  for (int i = 0; i < 2; i++) {
    int status = status_of_child((Trouble){PACK_PIECE_SIZE, signals[i]}, 0);
    assert_true(WIFSIGNALED(status) && WTERMSIG(status) == signals[i]);
    assert_only_the_old_file_is_there();
  }
  int status = status_of_child((Trouble){0}, PACK_PIECE_SIZE);
  assert_true(WIFEXITED(status) && WEXITSTATUS(status) == 1);
  assert_only_the_old_file_is_there();
}

static void the_next_writer_removes_what_a_kill_left_and_nothing_else(void **state) {
  (void)state;
  char bystander[sizeof path + 16];
  (void)snprintf(bystander, sizeof bystander, "%s.1-old.partial", path);
  assert_int_equal(fclose(fopen(bystander, "w")), 0);
  assert_true(WIFSIGNALED(status_of_child((Trouble){PACK_PIECE_SIZE, SIGKILL}, 0)));
  assert_int_equal(count_files(), 3);

  Error error;
  PackWriter *first = pack_writer_open(path, &error), *second = pack_writer_open(path, &error);
  assert_int_equal(count_files(), 4);
  assert_true(pack_writer_commit(first, &error) && pack_writer_commit(second, &error));
  assert_int_equal(unlink(bystander), 0);
  assert_int_equal(count_files(), 1);
}

static void the_earliest_failure_is_reported_and_leaves_the_old_file(void **state) {
  (void)state;
  Error error;
  assert_false(write_pack(4, (Trouble){PACK_PIECE_SIZE}, &error));
  assert_string_equal(error.message, "piece 1");
  assert_only_the_old_file_is_there();
  assert_null(pack_writer_open(folder, &error));
}

static void the_thread_count_does_not_change_the_bytes(void **state) {
  (void)state;
  static char one[ROOM], many[ROOM];
  Error error;
  assert_true(write_pack(1, (Trouble){0}, &error));
  size_t size = read_file(one);
  assert_int_equal(size, 2 * PACK_PAGE_SIZE + SECTION_SIZE);
  assert_true(write_pack(7, (Trouble){0}, &error));
  assert_int_equal(read_file(many), size);
  assert_true(memcmp(one, many, size) == 0);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test_setup_teardown(a_signal_or_a_full_disk_leaves_the_old_file, set_up, tear_down),
      cmocka_unit_test_setup_teardown(the_next_writer_removes_what_a_kill_left_and_nothing_else, set_up,
                                      tear_down),
      cmocka_unit_test_setup_teardown(the_earliest_failure_is_reported_and_leaves_the_old_file, set_up,
                                      tear_down),
      cmocka_unit_test_setup_teardown(the_thread_count_does_not_change_the_bytes, set_up, tear_down),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
