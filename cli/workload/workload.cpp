#include "workload/workload.hpp"

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <memory>

#include "common/fail.hpp"
#include "workload/syntax.hpp"

namespace lanewise::cli {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t largest_file = std::size_t{16} << 20;

struct Line {
    std::string place;
    Statement statement;
};

struct Source {
    std::string name;
    std::vector<Line> lines;
};

std::string read_bytes(const fs::path& path) {
    const auto close = [](std::FILE* file) { std::fclose(file); };
    const std::unique_ptr<std::FILE, decltype(close)> file(std::fopen(path.c_str(), "rb"));
    std::string bytes;
    std::array<char, 4096> block{};
    while (file && std::ferror(file.get()) == 0) {
        if (std::feof(file.get()) != 0) return bytes;
        bytes.append(block.data(), std::fread(block.data(), 1, block.size(), file.get()));
        if (bytes.size() > largest_file) fail("{} is too large to be a workload", path.string());
    }
    const char* const reason = std::strerror(errno);
    fail("cannot read {}: {}", path.string(), reason);
}

// Of UTF-16 it keeps ASCII, which is all that counts outside comments.
std::string decode(std::string bytes) {
    const bool big_endian = bytes.starts_with("\xfe\xff");
    if (!big_endian && !bytes.starts_with("\xff\xfe")) return bytes;

    std::string text;
    for (std::size_t i = 2; i + 1 < bytes.size(); i += 2) {
        text += bytes[big_endian ? i : i + 1] == 0 ? bytes[big_endian ? i + 1 : i] : '?';
    }
    return text;
}

// The operator comes first, since a line without one gets the best hint from its first word.
Statement parse_statement(const Words& words) {
    syntax_of(words.front());
    return Statement(words);
}

Source read_file(const fs::path& path) {
    const std::string text = decode(read_bytes(path));
    Source source{path.stem().string(), {}};
    for (std::size_t begin = 0, number = 1; begin < text.size(); ++number) {
        const std::size_t end = std::min(text.find_first_of("\r\n", begin), text.size());
        const Words words = words_of(std::string_view(text).substr(begin, end - begin));
        begin = end + (text.compare(end, 2, "\r\n") == 0 ? 2 : 1);
        if (words.empty()) continue;

        const std::string place = fmt::format("{}:{}", path.string(), number);
        source.lines.push_back({place, at_place(place, [&] { return parse_statement(words); })});
    }
    if (source.lines.empty()) fail("{} holds no problem", path.string());
    return source;
}

bool is_file(const fs::path& path) {
    std::error_code ignored;
    return fs::exists(path, ignored) && !fs::is_directory(path, ignored);
}

bool is_setting(const std::string& argument) {
    const Words words = words_of(argument);
    return !words.empty() && words.front().find('=') != std::string::npos && !is_file(argument);
}

bool is_operator(std::string_view word) {
    return std::ranges::find(syntaxes(), word, &Syntax::name) != syntaxes().end();
}

class ArgumentReader {
public:
    explicit ArgumentReader(const fs::path& folder) {
        if (folder.empty()) return;
        for (const auto& entry : fs::directory_iterator(folder)) {
            if (entry.path().extension() == ".txt") standard_.push_back(entry.path());
        }
        std::ranges::sort(standard_);
    }

    // Takes a file, a workload's name or a problem, with the settings that follow it.
    void add(const std::string& argument, const Words& settings) {
        const Words words = words_of(argument);
        const fs::path* standard = words.size() == 1 ? find_standard(words.front()) : nullptr;
        if (words.size() == 1 && is_operator(words.front()) &&
            (standard == nullptr || has_required_key(words.front(), settings))) {
            Words all = words;
            all.insert(all.end(), settings.begin(), settings.end());
            add_typed(all);
            return;
        }

        if (standard != nullptr || is_file(argument)) {
            sources_.push_back(read_file(standard != nullptr ? *standard : fs::path(argument)));
        } else if (words.size() > 1 && argument.find('=') != std::string::npos) {
            add_typed(words);
        } else {
            fail_not_found(argument);
        }
        add_overrides(settings);
    }

    void add_overrides(const Words& settings) {
        for (const std::string& word : settings) overrides_.push_back(Setting::parse(word));
    }

    std::vector<Workload> finish() && {
        if (sources_.empty()) {
            if (standard_.empty()) fail("name a problem, such as: matmul m=64 n=64 k=64");
            for (const fs::path& path : standard_) sources_.push_back(read_file(path));
        }
        for (const Setting& setting : overrides_) apply(setting);

        std::vector<Workload> workloads;
        for (const Source& source : sources_) {
            Workload& workload = workloads.emplace_back(Workload{source.name, {}});
            for (const Line& line : source.lines) {
                workload.problems.push_back(
                    at_place(line.place, [&] { return make_problem(line.statement); }));
                workload.problems.back().place = line.place;
            }
        }
        return workloads;
    }

private:
    static constexpr std::string_view typed_name = "command line";

    static bool has_required_key(std::string_view name, const Words& settings) {
        const Words required = split(syntax_of(name).required, " ");
        return std::ranges::any_of(settings, [&](const std::string& word) {
            return std::ranges::find(required, Setting::parse(word).key) != required.end();
        });
    }

    [[nodiscard]] const fs::path* find_standard(const std::string& name) const {
        const auto found = std::ranges::find(standard_, fs::path(name), &fs::path::stem);
        return found == standard_.end() ? nullptr : &*found;
    }

    [[noreturn]] void fail_not_found(const std::string& argument) const {
        if (argument.find_first_of("./") != std::string::npos) {
            fail("there is no file '{}'", argument);
        }
        Words known;
        for (const fs::path& path : standard_) known.push_back(path.stem().string());
        for (const Syntax& syntax : syntaxes()) {
            const std::string name(syntax.name);
            if (find_standard(name) == nullptr) known.push_back(name);
        }
        fail_unknown(standard_.empty() ? "file or operator" : "workload, file or operator",
                     argument, known);
    }

    void add_typed(const Words& words) {
        if (sources_.empty() || sources_.back().name != typed_name) {
            sources_.push_back({std::string(typed_name), {}});
        }
        sources_.back().lines.push_back({"", parse_statement(words)});
    }

    void apply(const Setting& setting) {
        Words known;
        for (Source& source : sources_) {
            for (Line& line : source.lines) {
                for (const std::string& key : syntax_of(line.statement.name()).keys()) {
                    if (key == setting.key) line.statement.set(setting);
                    if (std::ranges::find(known, key) == known.end()) known.push_back(key);
                }
            }
        }
        if (std::ranges::find(known, setting.key) == known.end()) {
            fail_unknown("key", setting.key, known);
        }
    }

    std::vector<fs::path> standard_;
    std::vector<Source> sources_;
    std::vector<Setting> overrides_;
};

}  // namespace

bool Workload::is_network() const {
    return std::ranges::any_of(problems, [](const Problem& problem) { return problem.count > 1; });
}

std::vector<Workload> read_workloads(const std::vector<std::string>& arguments,
                                     const fs::path& folder) {
    auto next = arguments.begin();
    const auto take_settings = [&] {
        std::string text;
        for (; next != arguments.end() && is_setting(*next); ++next) text += *next + " ";
        return words_of(text);
    };

    ArgumentReader reader(folder);
    reader.add_overrides(take_settings());
    while (next != arguments.end()) {
        const std::string& argument = *next++;
        reader.add(argument, take_settings());
    }
    return std::move(reader).finish();
}

}  // namespace lanewise::cli
