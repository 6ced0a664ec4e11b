#include "workload/syntax.hpp"

#include <algorithm>

#include "common/fail.hpp"
#include "workload/reading.hpp"

namespace lanewise::cli {

Family convolution_family();
Family elementwise_family();
Family matmul_family();
Family pooling_family();
Family reduction_family();
Family reorder_family();
Family softmax_family();

std::span<const Syntax> syntaxes() {
    static const Family all = [] {
        Family list;
        for (const auto family : {
                 convolution_family,
                 elementwise_family,
                 matmul_family,
                 pooling_family,
                 reduction_family,
                 reorder_family,
                 softmax_family,
             }) {
            for (const Syntax& syntax : family()) list.push_back(syntax);
        }
        return list;
    }();
    return all;
}

Words Syntax::keys() const {
    return split(fmt::format("{} {} dt dir count", required, optional), " ");
}

const Syntax& syntax_of(std::string_view name) {
    Words names;
    for (const Syntax& syntax : syntaxes()) {
        if (syntax.name == name) return syntax;
        names.emplace_back(syntax.name);
    }
    fail_unknown("operator", name, names);
}

Problem make_problem(const Statement& statement) {
    const Syntax& syntax = syntax_of(statement.name());
    const Words keys = syntax.keys();
    for (const Setting& setting : statement.settings()) {
        if (std::ranges::find(keys, setting.key) == keys.end()) {
            fail_unknown(fmt::format("{} key", syntax.name), setting.key, keys);
        }
    }
    for (const std::string& key : split(syntax.required, " ")) {
        if (!statement.has(key)) {
            fail("{} lacks the key '{}' (it needs: {})", syntax.name, key, syntax.required);
        }
    }

    const Direction direction = read_direction(statement);
    const Words directions = split(syntax.directions, " ");
    if (std::ranges::find(directions, statement.text("dir", "fwd")) == directions.end()) {
        statement.reject("dir", fmt::format("{} has only: {}", syntax.name, syntax.directions));
    }

    Problem problem = syntax.make(statement);
    problem.name = syntax.name;
    problem.text = statement.to_string();
    problem.direction = direction;
    problem.count = statement.positive("count");
    return problem;
}

}  // namespace lanewise::cli
