#include "nnapi_shim/csrc/python/locate.h"

#include <dlfcn.h>

#include "nnapi_shim/csrc/base/refusal.h"
#include "nnapi_shim/csrc/base/settings.h"
#include "nnapi_shim/csrc/python/symbols.h"

#define PYTHON "python" SHIM_PYTHON_VERSION
#define LIBPYTHON "lib" PYTHON ".so.1.0"

#ifdef __x86_64__
#define MULTIARCH "x86_64-linux-gnu"
#else
#define MULTIARCH "aarch64-linux-gnu"
#endif

static char package[PATH_MAX];

const char* shim_package_folder(void) { return package; }

static void go_up(char* path, int levels) {
  for (char* slash; levels > 0 && (slash = strrchr(path, '/')) != NULL; levels--) *slash = '\0';
}

// At load, since the library may have been opened by a relative path.
__attribute__((constructor)) static void locate_package(void) {
  Dl_info library;
  if (dladdr(package, &library) && realpath(library.dli_fname, package)) go_up(package, 2);
}

// Writes the path of `name` in the folder `levels` above `start`, and says whether it exists.
static bool find_above(const char* start, int levels, const char* name, char* path) {
  if (strlen(start) + 1 + strlen(name) >= PATH_MAX) return false;
  go_up(strcpy(path, start), levels);
  return access(strcat(strcat(path, "/"), name), F_OK) == 0;
}

// Writes what follows `prefix` on the first line of a file that begins with it.
static bool read_after(const char* file_name, const char* prefix, char* rest) {
  FILE* file = fopen(file_name, "re");
  if (file == NULL) return false;
  char line[PATH_MAX];
  bool found = false;
  while (!found && fgets(line, sizeof line, file)) found = !strncmp(line, prefix, strlen(prefix));
  fclose(file);
  if (!found) return false;
  line[strcspn(line, "\r\n")] = '\0';
  strcpy(rest, line + strlen(prefix));
  return true;
}

// pip names the interpreter after "#!", or on a line for the shell if its path is long or has a
// space. conda leaves a long one to `env`, which says nothing about where it is.
static bool read_script_interpreter(const char* script, char* interpreter) {
  char command[PATH_MAX];
  if (!read_after(script, "'''exec' ", command) && !read_after(script, "#!", command)) return false;
  const bool quoted = command[0] == '"' || command[0] == '\'';
  const char end[] = {quoted ? command[0] : ' ', '\0'};
  strcpy(interpreter, command + quoted);
  interpreter[strcspn(interpreter, end)] = '\0';
  return strcmp(interpreter, "/usr/bin/env") != 0 && access(interpreter, X_OK) == 0;
}

// The installed program that an interpreter is a link to, or a virtual environment's copy of.
static bool find_base_interpreter(const char* interpreter, char* base) {
  if (realpath(interpreter, base) == NULL) return false;
  char path[PATH_MAX], home[PATH_MAX];
  if (!find_above(base, 2, "pyvenv.cfg", path) || !read_after(path, "home = ", home)) return true;
  return find_above(home, 0, PYTHON, path) && realpath(path, base) != NULL;
}

// Writes the base interpreter, whose name tells.
static bool may_be_our_version(const char* interpreter, char* base) {
  if (!find_base_interpreter(interpreter, base)) return false;
  const char* name = strrchr(base, '/') + 1;
  return !strcmp(name, PYTHON) || !strcmp(name, "python3") || !strcmp(name, "python");
}

// That of the `nnapi-shim` command in the folder `levels` above the package. Installations for
// several versions of Python share one command, which names the last: ours may be beside that.
static bool find_command_interpreter(int levels, char* interpreter) {
  char script[PATH_MAX], named[PATH_MAX], base[PATH_MAX];
  if (!find_above(package, levels, "bin/nnapi-shim", script) ||
      !read_script_interpreter(script, named)) {
    return false;
  }
  return may_be_our_version(strcpy(interpreter, named), base) ||
         find_above(named, 1, PYTHON, interpreter);
}

static bool find_installing_interpreter(char* interpreter) {
  // Elsewhere than in <prefix>/lib/python3.X/site-packages, it is `pip --target` or a checkout.
  enum { TO_TARGET = 1, TO_PREFIX = 4 };
  if (find_command_interpreter(TO_TARGET, interpreter)) return true;
  if (!strstr(package, "/site-packages/") && !strstr(package, "/dist-packages/")) {
    return access(strcpy(interpreter, SHIM_RECORDED_PYTHON), X_OK) == 0;
  }

  // Outside a virtual environment the command knows best: ~/.local/bin may hold any Python.
  char marker[PATH_MAX];
  const bool in_venv = find_above(package, TO_PREFIX, "pyvenv.cfg", marker);
  return (!in_venv && find_command_interpreter(TO_PREFIX, interpreter)) ||
         find_above(package, TO_PREFIX, "bin/" PYTHON, interpreter);
}

int shim_locate_interpreter(char* interpreter) {
  const char* named = shim_setting_python();
  if (named == NULL) {
    if (find_installing_interpreter(interpreter)) return SHIM_OK;
    return SHIM_REFUSE(OP_FAILED,
                       "found no Python for %s; set NNAPI_SHIM_PYTHON to the path of the " PYTHON
                       " that nnapi-shim was installed with",
                       package);
  }
  if (strlen(named) >= PATH_MAX || strchr(named, '/') == NULL || access(named, X_OK) != 0) {
    return SHIM_REFUSE(OP_FAILED, "NNAPI_SHIM_PYTHON is %s, which is not the path of a program",
                       named);
  }
  strcpy(interpreter, named);
  return SHIM_OK;
}

// By full path: asked for by name, the loader would give the system's libpython to any interpreter.
int shim_locate_libpython(const char* interpreter, char* libpython) {
  char base[PATH_MAX];
  if (!may_be_our_version(interpreter, base)) {
    return SHIM_REFUSE(OP_FAILED, "%s is not " PYTHON ", which the library was built for",
                       interpreter);
  }
  if (find_above(base, 2, "lib/" MULTIARCH "/" LIBPYTHON, libpython) ||
      find_above(base, 2, "lib64/" LIBPYTHON, libpython) ||
      find_above(base, 2, "lib/" LIBPYTHON, libpython)) {
    return SHIM_OK;
  }
  return SHIM_REFUSE(OP_FAILED,
                     "%s comes without " LIBPYTHON "; install it (lib" PYTHON
                     " on Debian and Ubuntu) or use a Python built with --enable-shared",
                     base);
}
