//===- variants.c - Choosing the code for this CPU ------------------------===//

#include "variants.h"

#include "../cpu/machine.h"
#include "error.h"
#include "kiln/runtime.h"

#include <stdio.h>
#include <string.h>

const char *kiln_variant_name(const kiln_model *model) {
  return model->abi_version >= 3 && model->cpu_variant ? model->cpu_variant
                                                       : "";
}

static const kiln_model *get_next(const kiln_model *model) {
  return model->abi_version >= 3 ? model->next_variant : NULL;
}

/// Where in its list the first feature is that this machine lacks, or null.
static const char *find_missing_feature(const kiln_model *model) {
  for (const char *name = model->cpu_features; name && *name;) {
    size_t length = strcspn(name, ",");
    if (!kiln_cpu_has(name, length))
      return name;
    name += length + (name[length] == ',');
  }
  return NULL;
}

static int refuse_name(const kiln_model *model, const char *wanted) {
  char names[256] = "";
  for (const kiln_model *variant = model; variant;
       variant = get_next(variant)) {
    size_t used = strlen(names);
    snprintf(names + used, sizeof names - used, "%s%s", used ? ", " : "",
             kiln_variant_name(variant));
  }
  return kiln_fail(KILN_INVALID_ARGUMENT,
                   "model '%s' has no code for the CPU '%s'; set "
                   "KILN_CPU_VARIANT or the option to one of %s",
                   model->name, wanted, names);
}

int kiln_choose_variant(const kiln_model *model, const char *wanted,
                        const kiln_model **chosen) {
  bool is_forced = *wanted && *kiln_variant_name(model);
  *chosen = is_forced ? NULL : model;
  for (const kiln_model *variant = model; variant; variant = get_next(variant))
    if (is_forced ? strcmp(kiln_variant_name(variant), wanted) == 0
                  : variant != model && !find_missing_feature(variant))
      *chosen = variant;
  if (!*chosen)
    return refuse_name(model, wanted);
  const char *missing = find_missing_feature(*chosen);
  if (!missing)
    return KILN_OK;
  return kiln_fail(KILN_UNSUPPORTED,
                   "model '%s' needs the CPU feature %.*s, which this machine "
                   "lacks; %s",
                   model->name, (int)strcspn(missing, ","), missing,
                   is_forced ? "unset KILN_CPU_VARIANT or the option"
                             : "compile it with a --cpu that fits");
}
