#pragma once

#include <cstdint>

#include "lanewise/data_type.hpp"

// The definition of each DataType, in scalar code that shares nothing with the library's.
namespace lanewise::test {

bool is_floating(DataType type);

// What a conversion to the type makes of a value.
double rounded(double value, DataType type);

// Between values and the bit patterns of elements. `encode` rounds.
std::uint64_t encode(double value, DataType type);
double decode(std::uint64_t bits, DataType type);

// The same for the element so many places from `data`.
void write_element(void* data, std::int64_t offset, DataType type, double value);
double read_element(const void* data, std::int64_t offset, DataType type);

}  // namespace lanewise::test
