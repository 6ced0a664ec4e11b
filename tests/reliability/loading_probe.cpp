// Loads the library while it runs, as an interpreter or a host of plug-ins does. It links neither
// the library nor OpenMP. Usage: loading_probe CASE LIBRARY

#include <dlfcn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <latch>
#include <string_view>
#include <thread>
#include <vector>

#include "lanewise/lanewise.h"

namespace {

void require(bool condition, const char* what) {
    if (condition) return;
    std::fprintf(stderr, "failed: %s\n", what);
    _exit(1);
}

void* load(const char* path) {
    void* const library = dlopen(path, RTLD_NOW);
    require(library != nullptr, path);
    return library;
}

#define LOADED(function) reinterpret_cast<decltype(&(function))>(dlsym(library, #function))

// Runs a softmax that is worth several threads on the default executor, and returns their number.
int run_softmax(void* library) {
    const std::int64_t shape[] = {4096, 64};
    std::vector<float> values(std::size_t{4096} * 64, 5);
    lanewise_tensor* tensor = nullptr;
    LOADED(lanewise_tensor_dense)(LANEWISE_F32, 2, shape, &tensor);
    lanewise_softmax softmax{};
    softmax.struct_size = sizeof softmax;
    softmax.src = tensor;
    lanewise_plan* plan = nullptr;
    LOADED(lanewise_plan_softmax)(&softmax, nullptr, nullptr, &plan);
    lanewise_arguments arguments{};
    arguments.struct_size = sizeof arguments;
    arguments.data[LANEWISE_SRC] = arguments.data[LANEWISE_DST] = values.data();
    LOADED(lanewise_plan_run)(plan, &arguments);
    require(std::ranges::count(values, 1.0F / 64) == std::ssize(values), "the result is right");
    LOADED(lanewise_plan_destroy)(plan);
    LOADED(lanewise_tensor_destroy)(tensor);
    int threads = 0;
    LOADED(lanewise_executor_threads)(nullptr, &threads);
    return threads;
}

// Each user's buffer and its team of OpenMP's threads outlive the library's handle.
void unload(const char* path) {
    constexpr int users = 3;
    for (int round = 0; round < 10; ++round) {
        void* const library = load(path);
        std::latch ran(users);
        std::latch closed(1);
        std::vector<std::jthread> threads(users);
        for (std::jthread& thread : threads) {
            thread = std::jthread([&] {
                require(run_softmax(library) == 2, "a run has two threads");
                ran.count_down();
                closed.wait();
            });
        }
        ran.wait();
        require(dlclose(library) == 0, "dlclose");
        closed.count_down();
    }

    // The library's handlers of a fork must not dangle either.
    if (fork() == 0) _exit(0);
    int status = -1;
    require(wait(&status) > 0 && status == 0, "a later fork");
}

void load_in_a_child(const char* path, int expected_threads) {
    if (fork() == 0) {
        alarm(60);
        require(run_softmax(load(path)) == expected_threads, "the child has the right threads");
        _exit(0);
    }
    int status = -1;
    require(wait(&status) > 0 && status == 0, "the child ends well");
}

// As `#pragma omp parallel` does.
void start_openmp() {
    using Parallel = void(void (*body)(void*), void* data, unsigned threads, unsigned flags);
    reinterpret_cast<Parallel*>(dlsym(load("libgomp.so.1"), "GOMP_parallel"))([](void*) {}, nullptr,
                                                                              2, 0);
}

}  // namespace

int main(int count, char** words) {
    require(count == 3, "there is a case and a library");
    const std::string_view name = words[1];
    if (name == "unload") {
        unload(words[2]);
    } else if (name == "fork_after_openmp") {
        start_openmp();
        load_in_a_child(words[2], 1);
    } else {
        require(name == "fork_before_openmp", "the case is known");
        load_in_a_child(words[2], 2);
    }
}
