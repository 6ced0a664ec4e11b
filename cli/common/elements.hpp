#pragma once

#include <cstddef>
#include <cstdint>

#include "lanewise/data_type.hpp"

// Single elements of any type, without the library, whose results they serve to check.
namespace lanewise::cli {

bool is_integer(DataType type);

double read_element(const std::byte* data, std::int64_t offset, DataType type);

// Rounds towards zero. The value must lie in the type's range.
void write_element(std::byte* data, std::int64_t offset, DataType type, double value);

// The distance between neighbours of this magnitude in a type narrower than 32 bits; else 0.
double spacing(DataType type, double value);

}  // namespace lanewise::cli
