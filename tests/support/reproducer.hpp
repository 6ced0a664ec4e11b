#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace lanewise::test {

// Knows the case that is running, and prints it as one line if it fails, or if the process
// crashes, as it does on a guard page. One may exist at a time.
class Reproducer {
public:
    explicit Reproducer(std::optional<std::uint64_t> seed);
    Reproducer(const Reproducer&) = delete;
    Reproducer& operator=(const Reproducer&) = delete;
    ~Reproducer();

    void now_running(const std::string& description, const std::string& target);

    // Fails the test.
    void fail(const std::string& fault) const;

private:
    std::string command_;
    std::string line_;
};

}  // namespace lanewise::test
