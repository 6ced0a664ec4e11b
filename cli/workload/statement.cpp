#include "workload/statement.hpp"

#include <algorithm>
#include <cctype>
#include <charconv>
#include <numeric>

#include "common/fail.hpp"

namespace lanewise::cli {
namespace {

constexpr std::size_t most_edits = 2;  // From a word to one that is suggested for it.

// The insertions, deletions and substitutions that turn one word into the other.
std::size_t edit_distance(std::string_view a, std::string_view b) {
    std::vector<std::size_t> row(b.size() + 1);
    std::iota(row.begin(), row.end(), std::size_t{0});
    for (const char letter : a) {
        std::size_t diagonal = row[0]++;
        for (std::size_t j = 1; j < row.size(); ++j) {
            const std::size_t substituted = diagonal + (letter == b[j - 1] ? 0 : 1);
            diagonal = row[j];
            row[j] = std::min({substituted, row[j] + 1, row[j - 1] + 1});
        }
    }
    return row.back();
}

// Lower is nearer. A word that spells out a short one, as "padding" does, is nearer than any typo.
std::pair<std::size_t, std::size_t> remoteness(std::string_view word, std::string_view known) {
    const std::size_t gap =
        std::max(word.size(), known.size()) - std::min(word.size(), known.size());
    if (word.starts_with(known) || known.starts_with(word))
        return {std::min<std::size_t>(gap, 1), gap};
    const std::size_t edits = gap > most_edits ? gap : edit_distance(word, known);
    return {edits, edits + 1};
}

// Keeps a message readable whatever the file held.
std::string printable(std::string_view word) {
    constexpr std::size_t longest = 40;
    std::string shown(word.substr(0, longest));
    std::ranges::replace_if(shown, [](unsigned char c) { return std::isprint(c) == 0; }, '?');
    return word.size() > longest ? shown + "..." : shown;
}

}  // namespace

Words split(std::string_view text, std::string_view separators) {
    Words words;
    for (std::size_t begin = 0; begin < text.size();) {
        const std::size_t end = std::min(text.find_first_of(separators, begin), text.size());
        if (end > begin) words.emplace_back(text.substr(begin, end - begin));
        begin = end + 1;
    }
    return words;
}

Words words_of(std::string_view line) {
    std::string text(line.substr(0, line.find('#')));
    for (char& c : text) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));

    // Copying from a web page brings the no-break space and the multiplication sign. A byte order
    // mark starts a file, or any line of files that were joined.
    using Replacement = std::pair<std::string_view, std::string_view>;
    for (const auto& [from, to] :
         {Replacement{"\xc2\xa0", " "}, {"\xc3\x97", "x"}, {"\xef\xbb\xbf", " "}}) {
        for (auto at = text.find(from); at != std::string::npos; at = text.find(from, at)) {
            text.replace(at, from.size(), to);
        }
    }

    Words words;
    for (std::string& word : split(text, " \t\r\n\f\v")) {
        const bool continues =
            !words.empty() && (word.starts_with('=') || (words.back().ends_with('=') &&
                                                         word.find('=') == std::string::npos));
        if (continues) {
            words.back() += word;
        } else {
            words.push_back(std::move(word));
        }
    }
    return words;
}

void fail_unknown(std::string_view noun, std::string_view word, const Words& known) {
    std::string list;
    for (const std::string& name : known) list += (list.empty() ? "" : ", ") + name;

    const std::string& nearest = *std::ranges::min_element(
        known, {}, [&](const std::string& name) { return remoteness(word, name); });
    const bool is_near = remoteness(word, nearest).first <= std::min(most_edits, word.size() / 2);
    fail("unknown {} '{}'{} (known: {})", noun, printable(word),
         is_near ? fmt::format("; did you mean '{}'?", nearest) : "", list);
}

Setting Setting::parse(std::string_view word) {
    const std::size_t equals = word.find('=');
    if (equals == std::string_view::npos || equals == 0 || equals + 1 == word.size()) {
        fail("expected key=value, but found '{}'", printable(word));
    }
    return {std::string(word.substr(0, equals)), std::string(word.substr(equals + 1))};
}

Statement::Statement(std::span<const std::string> words) : name_(words.front()) {
    for (const std::string& word : words.subspan(1)) {
        Setting setting = Setting::parse(word);
        if (has(setting.key)) fail("the key '{}' is given twice", printable(setting.key));
        settings_.push_back(std::move(setting));
    }
}

std::string Statement::to_string() const {
    std::string line = name_;
    for (const auto& [key, value] : settings_) line += fmt::format(" {}={}", key, value);
    return line;
}

void Statement::set(const Setting& setting) {
    const auto found = std::ranges::find(settings_, setting.key, &Setting::key);
    if (found == settings_.end()) {
        settings_.push_back(setting);
    } else {
        *found = setting;
    }
}

std::string_view Statement::text(std::string_view key, std::string_view absent) const {
    const auto found = std::ranges::find(settings_, key, &Setting::key);
    return found == settings_.end() ? absent : found->value;
}

Dims Statement::integers(std::string_view key) const {
    Dims numbers;
    if (!has(key)) return numbers;

    const std::string_view value = text(key);
    const char* const end = value.data() + value.size();
    for (const char* next = value.data();; ++next) {
        const auto [stop, error] = std::from_chars(next, end, numbers.emplace_back());
        if (error == std::errc::result_out_of_range) reject(key, "the number is too large");
        if (error != std::errc{} || (stop != end && *stop != 'x')) {
            reject(key, "expected whole numbers, such as 3 or 56x56");
        }
        if (stop == end) return numbers;
        next = stop;
    }
}

std::int64_t Statement::integer(std::string_view key, std::int64_t absent) const {
    const Dims numbers = integers(key);
    if (numbers.size() > 1) reject(key, "expected one number");
    return numbers.empty() ? absent : numbers.front();
}

std::int64_t Statement::positive(std::string_view key) const {
    const std::int64_t number = integer(key, 1);
    if (number < 1) reject(key, "must be 1 or more");
    return number;
}

bool Statement::flag(std::string_view key, bool absent) const {
    return has(key) ? choice(key, {"0", "1", "false", "true"}) % 2 == 1 : absent;
}

std::size_t Statement::choice(std::string_view key, const Words& values) const {
    const std::string_view value = text(key, values.front());
    const auto found = std::ranges::find(values, value);
    if (found == values.end()) fail_unknown(fmt::format("value of {}", key), value, values);
    return static_cast<std::size_t>(found - values.begin());
}

void Statement::reject(std::string_view key, std::string_view rule) const {
    fail("{}={}: {}", key, printable(text(key)), rule);
}

}  // namespace lanewise::cli
