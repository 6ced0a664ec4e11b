#pragma once

#include <gtest/gtest.h>

#include <functional>

#include "resnet50/files.hpp"
#include "support/scratch.hpp"

namespace resnet50 {

// A test with a folder of its own, for files that it makes.
class ScratchFolder : public testing::Test {
protected:
    // Fills `file` and returns it.
    const Path& write(std::string_view bytes) {
        std::ofstream(file, std::ios::binary) << bytes;
        return file;
    }

    // Whether the action throws a FileError whose message names the path, and goes on as given.
    static testing::AssertionResult fails(const std::function<void()>& action, const Path& path,
                                          const std::string& problem) {
        try {
            action();
        } catch (const FileError& error) {
            const std::string message = error.what();
            return testing::AssertionResult(message.starts_with(path.string() + ": " + problem))
                   << "the error is: " << message;
        }
        return testing::AssertionFailure() << "there was no error";
    }

    lanewise::test::Scratch scratch;
    Path folder = scratch.path();
    Path file = folder / "file";
};

}  // namespace resnet50
