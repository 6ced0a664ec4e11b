#include "ops/images.hpp"

#include "core/fail.hpp"

namespace lanewise::ops {

int spatial_rank(const char* name, const Tensor& src) {
    if (src.rank() < 3 || src.rank() > 5) {
        reject(name, "src has shape {}, but must be (N, C) and 1 to 3 spatial axes",
               tuple_text(src.shape()));
    }
    return src.rank() - 2;
}

void check_count(const char* name, const char* attribute, std::size_t values, int rank) {
    if (values > 1 && values != static_cast<std::size_t>(rank)) {
        reject(name, "{} has {} values, but src has {} spatial axes", attribute, values, rank);
    }
}

Dims resized_shape(const char* name, const Tensor& src, const Dims& output_size) {
    const int rank = spatial_rank(name, src);
    check_count(name, "output_size", output_size.size(), rank);
    Dims shape = src.shape();
    for (int axis = 0; axis < rank; ++axis) {
        const Index size = output_size[output_size.size() == 1 ? 0 : axis];
        if (size < 0 || size >= index_limit) {
            reject(name, "output_size is {}, but each value must be from 0 to below 2^58",
                   tuple_text(output_size));
        }
        if (size > 0 && shape[2 + axis] == 0) {
            reject(name, "output_size is {}, but src {} is empty along spatial axis {}",
                   tuple_text(output_size), tuple_text(src.shape()), axis);
        }
        shape[2 + axis] = size;
    }
    return shape;
}

void resolve_images(Problem& problem, const Tensor& src, const Output& dst, const Dims& shape,
                    const Epilogue& epilogue) {
    require_type(problem.name, "src", src, {f32, bf16, f16, s8, u8});
    problem.src = src;
    problem.dst =
        resolve_output(problem.name, dst, {src.type, image_layout_like(src.layout, shape)});
    require_type(problem.name, "dst", problem.dst, number_types);
    problem.epilogue = resolve_epilogue(problem.name, epilogue, problem.dst, 1);
}

void reverse_images(Problem& problem, const char* name, const Output& dst_gradient,
                    const Output& src_gradient, const Epilogue& epilogue) {
    const Tensor like_src{problem.src.type,
                          image_layout_like(problem.src.layout, problem.src.shape())};
    problem.name = name;
    problem.roles = {.src = Role::dst_gradient, .dst = Role::src_gradient};
    problem.src = resolve_input(name, "dst_gradient", dst_gradient, problem.dst);
    problem.dst = resolve_output(name, src_gradient, like_src, "src_gradient");
    require_type(name, "dst_gradient", problem.src, wide_floats);
    require_type(name, "src_gradient", problem.dst, wide_floats);
    problem.epilogue = resolve_epilogue(name, epilogue, problem.dst, 1);
}

}  // namespace lanewise::ops
