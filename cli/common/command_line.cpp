#include "common/command_line.hpp"

#include <fmt/core.h>

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <cmath>
#include <cstdio>

#include "lanewise/machine.hpp"

namespace lanewise::cli {
namespace {

std::string check_positive(const std::string& text) {
    const double value = std::strtod(text.c_str(), nullptr);
    return value > 0 && std::isfinite(value) ? "" : "expected a number above 0, not '" + text + "'";
}

}  // namespace

void Command::flag(const char* name, bool& value, const char* help) const {
    app_->add_flag(name, value, help);
}

void Command::option(const char* name, std::string& value, const char* help) const {
    app_->add_option(name, value, help)->type_name("NAME");
}

void Command::option(const char* name, int& value, const char* help) const {
    app_->add_option(name, value, help)->type_name("N")->check(check_positive);
}

void Command::option(const char* name, double& value, const char* help) const {
    app_->add_option(name, value, help)->type_name("X")->check(check_positive);
}

void Command::option(const char* name, std::vector<int>& values, const char* help) const {
    app_->add_option(name, values, help)
        ->type_name("N,N")
        ->delimiter(',')
        ->allow_extra_args(false)
        ->check(check_positive);
}

void Command::words(const char* name, std::vector<std::string>& values, const char* help) const {
    app_->add_option(name, values, help)->type_name("");
}

void Command::footer(const char* text) const { app_->footer(text); }

void Command::action(std::function<void()> body) const { app_->callback(std::move(body)); }

Command Command::subcommand(const char* name, const char* help) const {
    app_->require_subcommand(0, 1);
    return Command(*app_->add_subcommand(name, help));
}

int run_program(const char* name, const char* help, int argc, char** argv,
                const std::function<void(Command)>& declare) {
    CLI::App app(help, name);
    try {
        app.set_version_flag("--version", fmt::format("{} {}", name, version()));
        declare(Command(app));
        app.parse(argc, argv);
        if (app.get_require_subcommand_max() > 0 && app.get_subcommands().empty()) {
            fmt::print(stderr, "{}", app.help());
            return 2;
        }
        if (std::fflush(stdout) == 0 && std::ferror(stdout) == 0) return 0;
        throw std::runtime_error("cannot write the output");
    } catch (const CLI::ParseError& error) {
        return app.exit(error) == 0 ? 0 : 2;
    } catch (const std::exception& error) {
        std::fflush(stdout);
        fmt::print(stderr, "{}: {}\n", name, error.what());
        return 1;
    }
}

}  // namespace lanewise::cli
