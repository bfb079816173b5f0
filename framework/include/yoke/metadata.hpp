// What a model says about itself.
#pragma once

#include <yoke/model.hpp>

namespace yoke {

struct Metadata {
  std::string producer, domain, description, graph_name, graph_description;
  int64_t version = 0;
  std::map<std::string, std::string> properties;  // such as the names of a classifier's classes
};

// It is read from the model's file. Throws ModelError if that has been written to.
Metadata metadata_of(const Model& model);

}  // namespace yoke
