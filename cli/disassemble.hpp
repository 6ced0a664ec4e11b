#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace lanewise::cli {

// One line for each instruction, as GNU objdump prints it: the offset in hexadecimal, a colon, a
// tab and the instruction. Throws if no objdump on the PATH knows the architecture.
std::string disassemble(std::span<const std::uint8_t> code, std::string_view architecture);

}  // namespace lanewise::cli
