/* Uses a real C library: files, numbers, sorting, character classes, errno, libm and exit handlers. */
#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

static int compare(const void *a, const void *b) { return (*(long *)a > *(long *)b) - (*(long *)a < *(long *)b); }

static void say_goodbye(void) { printf("goodbye"); }

int main(int count, char **arguments) {
    if (count > 1) {
        char *name = malloc(4);
        strcpy(name, arguments[1]);
        return puts(name) < 0;
    }
    atexit(say_goodbye);
    signal(SIGINT, SIG_IGN);
    printf("%d %d\n", signal(SIGINT, SIG_DFL) == SIG_IGN, isatty(1));

    mkdir("folder", 0777);
    FILE *file = fopen("folder/numbers", "w+e");
    for (int index = 0; index < 20; index++) fprintf(file, "%#x ", index * 7919 % 101);
    rewind(file);
    char line[200], *rest = fgets(line, sizeof line, file);
    long numbers[20];
    for (int index = 0; index < 20; index++) numbers[index] = strtol(rest, &rest, 0);
    printf("%ld %d\n", ftell(file), fcntl(fileno(file), F_GETFL) & O_ACCMODE & 3);
    fclose(file);
    qsort(numbers, 20, sizeof *numbers, compare);
    for (int index = 0; index < 20; index++) printf("%ld%c", numbers[index], isalpha(numbers[index]) ? toupper(numbers[index]) : ' ');

    DIR *folder = opendir("folder");
    for (struct dirent *entry; (entry = readdir(folder));)
        if (entry->d_name[0] != '.') printf("\n%s %d\n", entry->d_name, access("folder/numbers", R_OK));
    closedir(folder);
    printf("%d\n", remove("folder/numbers") == 0 && remove("folder") == 0);

    printf("%d ", fopen("absent", "r") == NULL);
    printf("%s\n", strerror(errno));
    strtol("99999999999999999999", NULL, 10);
    volatile double x = strtod("0.625e1", NULL);
    printf("%d %.12f %.12g %.9e %g\n", errno == ERANGE, sin(x), pow(x, 1.5), exp(x) * log(x), floor(sqrt(x)));
    time_t moment = 1000000000;
    strftime(line, sizeof line, "%F %T", gmtime(&moment));
    printf("%s %d\n", line, getenv("PATH") != NULL && getcwd(line, sizeof line) != NULL);
    return 3;
}
