#pragma once

#include <fmt/format.h>
#include <oneapi/dnnl/dnnl.h>
#include <oneapi/dnnl/dnnl_debug.h>

#include <map>
#include <string>
#include <vector>

#include "support/random.hpp"

namespace lanewise::test {

using Dims = std::vector<Index>;
using Values = std::vector<double>;
using Type = dnnl_data_type_t;

// What oneDNN did in one case. Each entry has a name; texts and statuses are stored as numbers too.
struct Transcript {
    std::map<std::string, Values> entries;

    // Whether it ran its reference code, on row-major f32 in place of other layouts and of narrow
    // floats. That yields the values of many problems that its fast kernels lack or get wrong.
    bool simplified = false;
};

// How far a result may lie from oneDNN's.
struct Tolerance {
    // Inputs lie on a grid and no operation rounds, so the results must be equal. If not, they may
    // differ by one step of a narrow type and by 4e-5 of the largest magnitude: each side may err
    // by 2e-5.
    bool exact = false;

    // The size of the terms of a result, which counts in place of a smaller largest magnitude.
    double terms = 1;
};

// One seeded problem. On oneDNN its observations fill a transcript, and on Lanewise they are
// compared with that. So what it draws must not depend on the library's answers.
class Case : public Random {
public:
    Case(Index number, Transcript& transcript, bool recording);

    Index seed() const { return seed_; }
    bool is_recording() const { return recording_; }

    bool is_simplified() const { return recording_ && transcript_.simplified; }

    // For problems that oneDNN's fast kernels get wrong: has the recording start again, simplified.
    struct Restart {};
    void simplify() const {
        if (recording_ && !transcript_.simplified) throw Restart();
    }

    // Makes the inputs multiples of 1/8, whose sums and products are exact.
    void use_grid(bool wanted = true) { on_grid_ = tolerance.exact = wanted; }
    bool is_on_grid() const { return on_grid_; }

    // Adds to the description that a fault is shown with.
    void note(const std::string& text) { description += " " + text; }

    // Returns whether the call succeeded. It may do so where oneDNN's is unimplemented.
    bool status(const std::string& name, dnnl_status_t given);

    // For a call with a wrong argument, which must be refused if oneDNN refuses it.
    void refusal(const std::string& name, dnnl_status_t given);

    void same(const std::string& name, const Values& numbers);
    void same(const std::string& name, const Dims& numbers);
    void same(const std::string& name, double number) { same(name, Values{number}); }
    void same_text(const std::string& name, const char* text);
    void result(const std::string& name, const Values& values, Type type);

    // For what only Lanewise promises.
    void require(const std::string& name, bool holds, const std::string& detail = "");
    void expect(const std::string& name, const Values& values, const Values& expected, Type type);

    struct Fault {
        std::string name;
        std::string detail;
    };

    Tolerance tolerance;
    std::string description;
    std::vector<Fault> faults;
    bool declined = false;  // Whether any call was unimplemented.
    Index results = 0;      // The tensors that were compared, and their elements.
    Index elements = 0;
    Index facts = 0;  // All else that was.

private:
    // Null while recording, and for what oneDNN did not come to.
    const Values* exchange(const std::string& name, const Values& ours);

    Index seed_;
    Transcript& transcript_;
    bool recording_;
    bool on_grid_ = false;
};

using Family = void(Case&);

// descriptors.cpp
Family format_tag, derived_descriptor, handles, wrong_arguments;
// products.cpp
Family convolution, deconvolution, inner_product, matmul, weight_only_matmul;
// gemm.cpp
Family float_gemm, integer_gemm, microkernel;
// elementwise.cpp
Family eltwise, binary, prelu, reorder, concat, sum, shuffle;
// layers.cpp
Family softmax, pooling, resampling, response_norm, reduction, batch_norm, group_norm, layer_norm;
// programs.cpp
Family network, differences;

// Runs one convolution, and prints the instruction set and the implementation.
void probe();

}  // namespace lanewise::test
