#include "support/errors.hpp"

#include <gtest/gtest.h>

namespace lanewise::test {

void check_error(const Error* error, Error::Kind kind, std::string_view text,
                 std::source_location where) {
    if (error != nullptr && error->kind() == kind &&
        std::string_view(error->what()).find(text) != std::string_view::npos) {
        return;
    }
    testing::Message outcome;
    if (error == nullptr) {
        outcome << "no error";
    } else {
        outcome << "kind " << static_cast<int>(error->kind()) << ", \"" << error->what() << '"';
    }
    ADD_FAILURE_AT(where.file_name(), static_cast<int>(where.line()))
        << "expected kind " << static_cast<int>(kind) << ", \"" << text << "\"\n but got "
        << outcome;
}

}  // namespace lanewise::test
