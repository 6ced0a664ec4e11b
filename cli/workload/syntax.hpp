#pragma once

#include <span>
#include <string_view>

#include "workload/problem.hpp"
#include "workload/statement.hpp"

namespace lanewise::cli {

// How one operator is written in a workload.
struct Syntax {
    std::string_view name;
    std::string_view required;  // Keys, with spaces between them.
    std::string_view optional;  // Likewise, without those that every operator takes.
    Problem (*make)(const Statement&);
    std::string_view directions = "fwd";  // The values of dir.

    [[nodiscard]] Words keys() const;
};

// The operators of one file in families/.
using Family = std::vector<Syntax>;

std::span<const Syntax> syntaxes();

// Throws if there is no such operator.
const Syntax& syntax_of(std::string_view name);

// Throws on an unknown or missing key and on a malformed value. Whether the sizes fit together is
// the library's to say, when the problem is planned.
Problem make_problem(const Statement& statement);

}  // namespace lanewise::cli
