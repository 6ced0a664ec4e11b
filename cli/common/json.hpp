#pragma once

#include <cstdint>
#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace lanewise::cli {

// A JSON value, for output. It hides nlohmann/json, whose header takes long to compile.
class Json {
public:
    using Member = std::pair<const char*, Json>;

    Json(bool value);
    Json(std::int64_t value);
    Json(int value) : Json(std::int64_t{value}) {}
    Json(std::size_t value) : Json(static_cast<std::int64_t>(value)) {}
    Json(double value);  // NaN becomes null.
    Json(std::string_view value);
    Json(const std::string& value) : Json(std::string_view(value)) {}
    Json(const char* value) : Json(std::string_view(value)) {}
    Json(const std::vector<Json>& elements);

    static Json object(std::initializer_list<Member> members);

    // Writes it to stdout.
    void print() const;

private:
    struct Value;
    explicit Json(Value value);

    std::shared_ptr<const Value> value_;
};

}  // namespace lanewise::cli
