/* git.exe for Wine: sends its call to the server in wine.py, and gives back what this machine's git answered. */
#include <direct.h>
#include <fcntl.h>
#include <io.h>
#include <stdlib.h>
#include <winsock2.h>

static SOCKET server;
static char buffer[1 << 16];

static void put(const void *data, int size) {
    send(server, (char *)&size, 4, 0);
    send(server, data, size, 0);
}

static void put_words(wchar_t **words) {
    for (; *words; words++) put(*words, 2 * wcslen(*words) + 2);
    put("", 0);
}

static int number(void) {
    int found = 128;
    return recv(server, (char *)&found, 4, MSG_WAITALL) == 4 ? found : (exit(128), 0);
}

int wmain(int count, wchar_t **arguments, wchar_t **variables) {
    WSADATA started;
    WSAStartup(MAKEWORD(2, 2), &started);
    struct sockaddr_in address = {AF_INET, htons(atoi(getenv("WINE_GIT")))};
    address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    server = socket(AF_INET, SOCK_STREAM, 0);
    if (connect(server, (struct sockaddr *)&address, sizeof address)) return 128;
    for (int stream = 0; stream < 3; stream++) _setmode(stream, _O_BINARY);

    arguments[0] = _wgetcwd(NULL, 0);
    put_words(arguments);
    put_words(variables);
    for (int size; (size = _read(0, buffer, sizeof buffer)) > 0;) put(buffer, size);
    put("", 0);

    for (int stream = 1; stream < 3; stream++)
        for (int left = number(), size; left; left -= size) {
            if ((size = recv(server, buffer, min(left, sizeof buffer), 0)) <= 0) return 128;
            _write(stream, buffer, size);
        }
    return number();
}
