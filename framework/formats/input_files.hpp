// Finds the files of samples in a folder.
#pragma once

#include <yoke/samples.hpp>

namespace yoke {

struct SampleFiles {
  std::filesystem::path path;  // its one file, or the folder of its several
  std::vector<std::filesystem::path> files;
};

// Throws InputError if there is none.
std::vector<SampleFiles> find_samples(const std::filesystem::path& path,
                                      const std::vector<ValueInfo>& inputs);

}  // namespace yoke
