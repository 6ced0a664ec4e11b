#pragma once

#include <memory>
#include <vector>

#include "fuzz/choices.hpp"
#include "lanewise/lanewise.h"

namespace lanewise::fuzz {

using Shape = std::vector<std::int64_t>;

// Wraps around, where the sizes are hostile.
std::int64_t times(std::int64_t a, std::int64_t b);

// Whether a call succeeded. It aborts if the library blames itself, or gives no message.
bool accepted(lanewise_status status);

// Aborts unless the call succeeded.
void require(lanewise_status status);

Shape shape_of(const lanewise_tensor* tensor);

// Draws the parts of an operator's struct, and keeps all that they point to. A tensor or a step
// that the library refuses is left out.
class Descriptions : public Choices {
public:
    using Choices::Choices;

    // Lives as long as this does.
    template <class T>
    T* keep(T* handle, void (*destroy)(T*)) {
        kept_.emplace_back(handle, destroy);
        return handle;
    }

    template <class T>
    const T* keep(std::vector<T> values) {
        const auto list = std::make_shared<std::vector<T>>(std::move(values));
        kept_.push_back(list);
        return list->data();
    }

    Shape shape(int rank);
    lanewise_type type();

    // Of the shape and in any layout, but now and then with a dimension that is wrong.
    const lanewise_tensor* tensor(lanewise_type type, Shape shape);

    // One that broadcasts to the shape.
    const lanewise_tensor* operand(lanewise_type type, Shape shape);

    // An attribute of so many spatial axes, with values from `least` on, or its default.
    lanewise_dims attribute(int axes, int least, bool required = false);

    // Each takes the shape of the tensor that it belongs to.
    lanewise_output output(const Shape& shape);
    lanewise_quantization quantization(const Shape& shape);
    const lanewise_epilogue* epilogue(const Shape& shape);

private:
    Shape order(std::size_t rank);
    lanewise_status arrange(lanewise_type type, const Shape& shape, lanewise_tensor** tensor);

    std::vector<std::shared_ptr<void>> kept_;
};

// Inspects a plan, and runs it on guarded memory if it is small.
void exercise(const lanewise_plan* plan, Descriptions& draw);

}  // namespace lanewise::fuzz
