#include "common/json.hpp"

#include <cstdio>
#include <nlohmann/json.hpp>

namespace lanewise::cli {

using Tree = nlohmann::ordered_json;

struct Json::Value {
    Tree tree;
};

Json::Json(Value value) : value_(std::make_shared<const Value>(std::move(value))) {}
Json::Json(bool value) : Json(Value{Tree(value)}) {}
Json::Json(std::int64_t value) : Json(Value{Tree(value)}) {}
Json::Json(double value) : Json(Value{Tree(value)}) {}
Json::Json(std::string_view value) : Json(Value{Tree(value)}) {}

Json::Json(const std::vector<Json>& elements) {
    Tree tree = Tree::array();
    for (const Json& element : elements) tree.push_back(element.value_->tree);
    *this = Json(Value{std::move(tree)});
}

Json Json::object(std::initializer_list<Member> members) {
    Tree tree = Tree::object();
    for (const auto& [key, member] : members) tree[key] = member.value_->tree;
    return Json(Value{std::move(tree)});
}

void Json::print() const {
    std::puts(value_->tree.dump(2, ' ', false, Tree::error_handler_t::replace).c_str());
}

}  // namespace lanewise::cli
