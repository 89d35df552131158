/* The system calls that a rollback cannot do without, and nothing else: a look at every path for drift, and five
 * files and a state file replaced under a journal. It reads no state, and unpacks and checks nothing.
 *
 *   floor ROOT PATH...    The first five paths are replaced.
 */
#define _GNU_SOURCE
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum { REPLACED = 6 };

static int must(int result) {
    if (result < 0) {
        perror("floor");
        exit(1);
    }
    return result;
}

static int create(const char *path) {
    static const char bytes[4000];
    int file = must(open(path, O_WRONLY | O_CREAT | O_EXCL, 0644));
    must(write(file, bytes, sizeof bytes));
    return file;
}

int main(int count, char **words) {
    char staged[REPLACED][4096];
    struct stat found;
    must(count > REPLACED ? chdir(words[1]) : -1);
    int root = must(open(".", O_RDONLY));
    for (int at = 2; at < count; at++) must(lstat(words[at], &found));
    words[1] = "state";

    must(fsync(create("journal.staging")));
    must(fsync(root));
    for (int at = 0; at < REPLACED; at++) {
        snprintf(staged[at], sizeof staged[at], "%s.new", words[1 + at]);
        close(create(staged[at]));
    }
    must(syncfs(root));
    must(rename("journal.staging", "journal.committed"));
    must(fsync(root));
    for (int at = 0; at < REPLACED; at++) must(rename(staged[at], words[1 + at]));
    must(syncfs(root));
    return must(unlink("journal.committed"));
}
