#include "runtime/cli/doctor/report.h"

#include "runtime/cli/cli.h"
#include "runtime/cli/devices.h"

static const char *text(const json_t *object, const char *key) {
  const char *value = json_string_value(json_object_get(object, key));
  return value ? value : "";
}

static long long number(const json_t *object, const char *key) {
  return json_integer_value(json_object_get(object, key));
}

static void print_result(const json_t *result) {
  const json_t *reference = json_object_get(result, "reference");
  printf("   %-16s %-8s %s", text(result, "variant"), text(result, "status"), text(result, "reason"));
  if (reference)
    printf("logits %.3f%% from those of %s on device %lld",
           100 * json_real_value(json_object_get(result, "distance")), text(reference, "variant"),
           number(reference, "device"));
  putchar('\n');
}

void print_report(const json_t *report) {
  const json_t *pack = json_object_get(report, "pack"), *device, *result;
  printf("ingot %s on %s\n", text(report, "version"), text(report, "system"));
  printf("pack: %s%s%s, %s, context %lld, %.1f MiB, from ingotc %s\n", text(pack, "name"),
         *text(pack, "name") ? ", " : "", text(pack, "model_type"), text(pack, "quantization"),
         number(pack, "context"), in_mib((uint64_t)number(pack, "size")), text(pack, "compiler_version"));
  printf("sha256: %s\n", text(pack, "sha256"));
  size_t i, j;
  json_array_foreach (json_object_get(report, "devices"), i, device) {
    putchar('\n');
    print_device(device);
    json_array_foreach (json_object_get(report, "results"), j, result) {
      if (number(result, "device") == number(device, "index")) print_result(result);
    }
  }
  printf("\n%s\n", text(report, "summary"));
}
