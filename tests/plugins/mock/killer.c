/* To preload: kills the process at the step of its writing that KILL_AT_STEP counts, from 1. A step
 * is a call that changes a name or flushes a file, or the first of a series of writes to a regular
 * file, of which half is done. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define NEXT(function) ((__typeof__(function)*)dlsym(RTLD_NEXT, #function))

static atomic_int steps, written = -1;

static int is_last_step(void) {
  const char* last = getenv("KILL_AT_STEP");
  return last != NULL && ++steps == atoi(last);
}

static void step(void) {
  written = -1;
  if (is_last_step()) raise(SIGKILL);
}

static int is_last_write(int file) {
  struct stat status;
  return fstat(file, &status) == 0 && S_ISREG(status.st_mode) &&
         atomic_exchange(&written, file) != file && is_last_step();
}

ssize_t write(int file, const void* data, size_t bytes) {
  if (!is_last_write(file)) return NEXT(write)(file, data, bytes);
  NEXT(write)(file, data, bytes / 2);
  return raise(SIGKILL);
}

ssize_t pwrite(int file, const void* data, size_t bytes, off_t offset) {
  if (!is_last_write(file)) return NEXT(pwrite)(file, data, bytes, offset);
  NEXT(pwrite)(file, data, bytes / 2, offset);
  return raise(SIGKILL);
}

int fsync(int file) {
  step();
  return NEXT(fsync)(file);
}

int rename(const char* from, const char* to) {
  step();
  return NEXT(rename)(from, to);
}

int linkat(int folder, const char* from, int other, const char* to, int flags) {
  step();
  return NEXT(linkat)(folder, from, other, to, flags);
}

int remove(const char* path) {
  step();
  return NEXT(remove)(path);
}
