#include "cpu/jit/code_cache.hpp"

#include <pthread.h>

#include <charconv>
#include <list>
#include <mutex>
#include <unordered_map>

#include "core/fail.hpp"
#include "core/settings.hpp"

namespace lanewise::jit {
namespace {

// Held across a fork, so that the child never inherits it locked by a thread that it lacks.
std::mutex mutex;
[[maybe_unused]] const int fork_handlers =
    pthread_atfork([] { mutex.lock(); }, [] { mutex.unlock(); }, [] { mutex.unlock(); });

std::size_t initial_capacity() {
    const std::string& given = settings().cache_bytes;
    if (given.empty()) return std::size_t{32} << 20;
    std::size_t bytes = 0;
    const auto [end, error] = std::from_chars(given.data(), given.data() + given.size(), bytes);
    if (error != std::errc() || end != given.data() + given.size()) {
        reject("LANEWISE_CACHE_BYTES", "'{}' is not a whole number of bytes", given);
    }
    return bytes;
}

// Drops the least recently fetched kernels first. Callers hold the mutex.
class Cache {
public:
    std::shared_ptr<const Kernel> find(const std::string& key) {
        const auto found = index_.find(key);
        if (found == index_.end()) return nullptr;
        entries_.splice(entries_.begin(), entries_, found->second);
        ++statistics_.hits;
        return found->second->kernel;
    }

    void insert(std::string key, const std::shared_ptr<const Kernel>& kernel) {
        ++statistics_.misses;
        std::list<Entry> fresh{{std::move(key), kernel}};
        if (!index_.emplace(fresh.front().key, fresh.begin()).second) return;
        entries_.splice(entries_.begin(), fresh);
        statistics_.bytes += kernel->bytes();
        set_capacity(statistics_.capacity);
    }

    void set_capacity(std::size_t bytes) {
        statistics_.capacity = bytes;
        while (statistics_.bytes > bytes) {
            statistics_.bytes -= entries_.back().kernel->bytes();
            index_.erase(entries_.back().key);
            entries_.pop_back();
        }
        statistics_.kernels = entries_.size();
    }

    [[nodiscard]] CodeCacheStatistics statistics() const { return statistics_; }

private:
    struct Entry {
        std::string key;
        std::shared_ptr<const Kernel> kernel;
    };

    std::list<Entry> entries_;
    std::unordered_map<std::string_view, std::list<Entry>::iterator> index_;
    CodeCacheStatistics statistics_{.capacity = initial_capacity()};
};

Cache& cache() {
    static auto* const instance = new Cache;  // Never destroyed, like the targets.
    return *instance;
}

}  // namespace

std::shared_ptr<const Kernel> fetch_kernel(const Target& target, std::string name,
                                           Generator generator) {
    std::string key = target.name + ' ' + name;
    {
        const std::scoped_lock lock(mutex);
        if (auto kernel = cache().find(key)) return kernel;
    }
    // Generated outside the lock. Threads that race for one kernel each keep their own copy.
    auto kernel = std::make_shared<const Kernel>(target, std::move(name), std::move(generator));
    const std::scoped_lock lock(mutex);
    cache().insert(std::move(key), kernel);
    return kernel;
}

CodeCacheStatistics cache_statistics() {
    const std::scoped_lock lock(mutex);
    return cache().statistics();
}

void set_cache_capacity(std::size_t bytes) {
    const std::scoped_lock lock(mutex);
    cache().set_capacity(bytes);
}

}  // namespace lanewise::jit
