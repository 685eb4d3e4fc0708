#include "tests/fuzz/jobs.h"

#include "tests/fuzz/fuzz.h"

static void ignore_progress(void *user, const char *label, uint64_t done, uint64_t total) {
  (void)user, (void)label, (void)done, (void)total;
}

static void ignore_note(void *user, const char *message) { (void)user, (void)message; }

Job quiet_job(void) { return (Job){{ignore_progress, ignore_note}}; }

void write_file(const char *path, const char *data, size_t size) {
  (void)remove(path); // ext4 would send a file that is overwritten straight to the disk
  FILE *file = fopen(path, "wb");
  EXPECT(file && fwrite(data, 1, size, file) == size && fclose(file) == 0);
}
