#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "lanewise/layout.hpp"

namespace lanewise::cli {

using Words = std::vector<std::string>;

// The non-empty runs of `text` between any of the separators.
Words split(std::string_view text, std::string_view separators);

// The words of one line in lower case, without its comment. "k = 3" is one word.
Words words_of(std::string_view line);

// Throws for a `word` that is none of `known`, such as "unknown key 'strid'; did you mean
// 'stride'? (known: n, ic, ...)".
[[noreturn]] void fail_unknown(std::string_view noun, std::string_view word, const Words& known);

struct Setting {
    // Throws unless the word is key=value.
    static Setting parse(std::string_view word);

    std::string key;
    std::string value;
};

// An operator's name with its settings: a line of a workload, before it has a meaning. The members
// that read a value throw if it is malformed, and name the setting.
class Statement {
public:
    // The name, then the settings. Throws if a key is repeated.
    explicit Statement(std::span<const std::string> words);

    [[nodiscard]] const std::string& name() const { return name_; }
    [[nodiscard]] const std::vector<Setting>& settings() const { return settings_; }
    [[nodiscard]] std::string to_string() const;

    // Adds a setting, or replaces the one of its key.
    void set(const Setting& setting);

    [[nodiscard]] bool has(std::string_view key) const { return !text(key).empty(); }
    [[nodiscard]] std::string_view text(std::string_view key, std::string_view absent = {}) const;
    [[nodiscard]] std::int64_t integer(std::string_view key, std::int64_t absent = 0) const;
    [[nodiscard]] std::int64_t positive(std::string_view key) const;  // 1 if absent.
    [[nodiscard]] bool flag(std::string_view key, bool absent = false) const;

    // Numbers joined by x; none if absent.
    [[nodiscard]] Dims integers(std::string_view key) const;

    // The value's position among `values`; 0 if absent.
    [[nodiscard]] std::size_t choice(std::string_view key, const Words& values) const;

    // Throws "key=value: rule".
    [[noreturn]] void reject(std::string_view key, std::string_view rule) const;

private:
    std::string name_;
    std::vector<Setting> settings_;
};

}  // namespace lanewise::cli
