// Threads that keep taking the loader's and the unwinder's locks.
#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <dlfcn.h>
#include <execinfo.h>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

int main(int, char **argv) {
    std::atomic<int> caught{0}, touched{0};
    auto work = [&](int index) {
        std::string library = "./tls-" + std::to_string(index % 2) + ".so";
        for (int turn = 0; turn < std::atoi(argv[1]); turn++) {
            try {
                throw std::runtime_error("thrown");
            } catch (const std::exception &) {
                caught++;
            }
            void *frames[16], *handle = dlopen(library.c_str(), RTLD_NOW);
            backtrace(frames, 16);
            touched += reinterpret_cast<int (*)()>(dlsym(handle, "touch"))() > 0;
            dlclose(handle);
        }
    };
    std::vector<std::thread> threads;
    for (int index = 0; index < 4; index++) threads.emplace_back(work, index);
    for (auto &thread : threads) thread.join();
    std::printf("%d %d\n", caught.load(), touched.load());
}
