#pragma once

#include "builder.hpp"

namespace lanewise::adapter {

// The geometry of a convolution or a pooling, in our terms: a dilation of 1 is dense.
struct Window {
    Dims stride;
    Dims dilation;
    Dims padding;
    Dims padding_end;

    // How far the last window could move before it leaves the padding. Always below the stride.
    Dims slack;
};

// The same, as a client gives it. A null `dilation` is dense, and a null `right` is `left`.
struct WindowArguments {
    const dnnl_dim_t* strides;
    const dnnl_dim_t* dilation;
    const dnnl_dim_t* left;
    const dnnl_dim_t* right;

    // Checks that windows of `taps` on `input` give `output`, and records the answers to queries.
    Window checked(Builder& b, const Descriptor& input, const Descriptor& output,
                   const dnnl_dim_t* taps, bool pooling = false) const {
        require(input.ndims >= 3 && input.ndims <= 5 && input.ndims == output.ndims &&
                    input.dims[0] == output.dims[0],
                "src and dst are images of one rank and batch");
        require(strides != nullptr && left != nullptr && taps != nullptr, "a pointer is null");
        const std::size_t axes = input.ndims - 2;
        static constexpr dnnl_dims_t zeros{};
        const dnnl_dim_t* gaps = dilation != nullptr ? dilation : zeros;
        const dnnl_dim_t* ends = right != nullptr ? right : left;
        Window window{{strides, strides + axes}, {}, {left, left + axes}, {}, {}};
        for (std::size_t axis = 0; axis < axes; ++axis) {
            const dnnl_dim_t stride = strides[axis];
            for (const dnnl_dim_t value : {stride - 1, taps[axis] - 1, gaps[axis], left[axis],
                                           ends[axis] + stride - (pooling ? 0 : 1)})
                require(value >= 0 && value < INT32_MAX, "a window's attribute is out of range");
            const dnnl_dim_t span = (taps[axis] - 1) * (gaps[axis] + 1) + 1;
            const dnnl_dim_t room = input.dims[2 + axis] - span + left[axis] + ends[axis];
            require(room / stride + 1 == output.dims[2 + axis], "dst does not fit the windows");
            // oneDNN divides toward zero, which lets a lone window hang over the end.
            window.dilation.push_back(gaps[axis] + 1);
            window.padding_end.push_back(ends[axis] - std::min<dnnl_dim_t>(room % stride, 0));
            window.slack.push_back(std::max<dnnl_dim_t>(room % stride, 0));
        }
        b.set_dims(dnnl_query_strides, {strides, axes});
        b.set_dims(dnnl_query_dilations, {gaps, axes});
        b.set_dims(dnnl_query_padding_l, {left, axes});
        b.set_dims(dnnl_query_padding_r, {ends, axes});
        return window;
    }
};

}  // namespace lanewise::adapter
