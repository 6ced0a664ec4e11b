#pragma once

#include <functional>
#include <string>
#include <vector>

// NOLINTNEXTLINE(readability-identifier-naming)
namespace CLI {
class App;
}

namespace lanewise::cli {

// Declares a command's arguments. It hides CLI11, whose header takes long to compile.
class Command {
public:
    explicit Command(CLI::App& app) : app_(&app) {}

    void flag(const char* name, bool& value, const char* help) const;
    void option(const char* name, std::string& value, const char* help) const;

    // Numbers above zero. A list has commas between them.
    void option(const char* name, int& value, const char* help) const;
    void option(const char* name, double& value, const char* help) const;
    void option(const char* name, std::vector<int>& values, const char* help) const;

    // All that is not an option.
    void words(const char* name, std::vector<std::string>& values, const char* help) const;

    // Text for the end of the help.
    void footer(const char* text) const;

    // What the command does once its arguments are read. It fails by throwing.
    void action(std::function<void()> body) const;

    [[nodiscard]] Command subcommand(const char* name, const char* help) const;

private:
    CLI::App* app_;
};

// Runs a program and returns its exit status: 1 after a failure, 2 after wrong options. `declare`
// binds variables that must outlive this call.
int run_program(const char* name, const char* help, int argc, char** argv,
                const std::function<void(Command)>& declare);

}  // namespace lanewise::cli
