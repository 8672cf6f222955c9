// Preloaded into the server. It makes each sync take SYNC_MICROS longer, and appends a byte for each to SYNC_LOG.
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

static int log_file;
static useconds_t delay;

__attribute__((constructor)) static void start(void) {
    log_file = open(getenv("SYNC_LOG"), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    delay = atoi(getenv("SYNC_MICROS"));
}

static int slowly(long call, int file) {
    if (write(log_file, ".", 1) < 0) abort();
    if (delay) usleep(delay);
    return syscall(call, file);
}

int fsync(int file) { return slowly(SYS_fsync, file); }
int fdatasync(int file) { return slowly(SYS_fdatasync, file); }
