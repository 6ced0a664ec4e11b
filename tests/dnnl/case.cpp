#include "case.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <cstring>

#include "memory.hpp"

namespace lanewise::test {
namespace {

// The most that neighbouring values of a narrow type differ by, around this one.
double step_at(double value, Type type) {
    switch (type) {
        case dnnl_f32: return 0;
        case dnnl_bf16: return std::abs(value) * 0x1p-7;
        case dnnl_f16: return std::max(std::abs(value) * 0x1p-10, 0x1p-24);
        case dnnl_f8_e4m3: return std::max(std::abs(value) * 0x1p-3, 0x1p-9);
        case dnnl_f8_e5m2: return std::max(std::abs(value) * 0x1p-2, 0x1p-16);
        default: return 1;
    }
}

const char* name_of(double status) { return dnnl_status2str(static_cast<dnnl_status_t>(status)); }

}  // namespace

Case::Case(Index number, Transcript& transcript, bool recording)
    : Random(static_cast<std::uint64_t>(number)),
      seed_(number),
      transcript_(transcript),
      recording_(recording) {}

const Values* Case::exchange(const std::string& name, const Values& ours) {
    if (recording_) {
        if (!transcript_.entries.emplace(name, ours).second) faults.push_back({name, "seen twice"});
        return nullptr;
    }
    const auto found = transcript_.entries.find(name);
    return found == transcript_.entries.end() ? nullptr : &found->second;
}

bool Case::status(const std::string& name, dnnl_status_t given) {
    declined |= given == dnnl_unimplemented;
    if (const Values* entry = exchange(name, {static_cast<double>(given)})) {
        const auto theirs = static_cast<dnnl_status_t>(entry->front());
        const bool does_more = theirs == dnnl_unimplemented && given == dnnl_success;

        require(name, given == theirs || does_more,
                fmt::format("{}, not {}", name_of(given), name_of(theirs)));
    }
    return given == dnnl_success;
}

void Case::refusal(const std::string& name, dnnl_status_t given) {
    const Values* entry = exchange(name, {static_cast<double>(given)});
    if (entry == nullptr || static_cast<int>(entry->front()) != dnnl_invalid_arguments) return;
    require(name, given == dnnl_invalid_arguments,
            fmt::format("{}, not invalid_arguments", name_of(given)));
}

void Case::same(const std::string& name, const Values& numbers) {
    const Values* theirs = exchange(name, numbers);
    if (theirs == nullptr) return;
    ++facts;
    if (*theirs != numbers) faults.push_back({name, fmt::format("{}, not {}", numbers, *theirs)});
}

void Case::same(const std::string& name, const Dims& numbers) {
    same(name, Values(numbers.begin(), numbers.end()));
}

void Case::same_text(const std::string& name, const char* text) {
    if (const Values* theirs = exchange(name, Values(text, text + std::strlen(text)))) {
        const std::string expected(theirs->begin(), theirs->end());
        require(name, expected == text, fmt::format("'{}', not '{}'", text, expected));
    }
}

void Case::result(const std::string& name, const Values& values, Type type) {
    if (const Values* theirs = exchange(name, values)) expect(name, values, *theirs, type);
}

void Case::require(const std::string& name, bool holds, const std::string& detail) {
    if (recording_) return;
    ++facts;
    if (!holds) faults.push_back({name, detail.empty() ? "does not hold" : detail});
}

void Case::expect(const std::string& name, const Values& values, const Values& expected,
                  Type type) {
    if (recording_) return;
    if (values.size() != expected.size()) {
        faults.push_back({name, fmt::format("{} values, not {}", values.size(), expected.size())});
        return;
    }
    results += values.empty() ? 0 : 1;
    elements += std::ssize(values);

    double largest = tolerance.terms;
    for (const double value : expected) {
        if (std::isfinite(value)) largest = std::max(largest, std::abs(value));
    }
    std::vector<std::size_t> wrong;
    for (std::size_t i = 0; i < values.size(); ++i) {
        const double wanted = rounded(expected[i], type);
        if (values[i] == wanted || (std::isnan(values[i]) && std::isnan(wanted))) continue;
        const double allowed = tolerance.exact ? 0 : step_at(wanted, type) + 4e-5 * largest;
        if (!std::isfinite(wanted) || !(std::abs(values[i] - wanted) <= allowed))
            wrong.push_back(i);
    }
    if (wrong.empty()) return;
    faults.push_back({name, fmt::format("{} of {} differ; element {} is {:.9}, not {:.9}",
                                        wrong.size(), values.size(), wrong.front(),
                                        values[wrong.front()], expected[wrong.front()])});
}

}  // namespace lanewise::test
