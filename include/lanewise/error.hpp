#pragma once

#include <stdexcept>
#include <string>

#include "lanewise/export.hpp"

namespace lanewise {

/// Every failure of the library. It is thrown before any output is written, and its message names
/// the operator, the argument and the rule that was broken.
///
/// Planning, packing and running report a failed allocation so too. Descriptions, such as Tensor
/// and Epilogue, are containers: making or copying one may throw std::bad_alloc.
class LANEWISE_API Error : public std::runtime_error {
public:
    enum class Kind {
        invalid_argument,  ///< The request is wrong.
        unsupported,       ///< The request is valid, but this library or machine cannot serve it.
        out_of_memory,
        internal,  ///< A bug in the library.
    };

    Error(Kind kind, const std::string& message);

    [[nodiscard]] Kind kind() const noexcept { return kind_; }

private:
    Kind kind_;
};

}  // namespace lanewise
