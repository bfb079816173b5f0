// A model and its options in forms that another process, on another machine, can open.
#pragma once

#include <cstddef>
#include <functional>
#include <set>
#include <span>
#include <yoke/session.hpp>

namespace yoke {

// The model as it is now, with its weights, whatever their size, and a compiled file's options but
// not its programs. `allocate` is called once, for the memory to write to. Throws ModelError if a
// file of the model has been written to since it was loaded.
void write_snapshot(const Model& model, const std::function<std::byte*(size_t)>& allocate);
// The bytes are copied. Their options can name a library, so trust them as you would a program.
Model read_snapshot(std::span<const std::byte> bytes);

// The text of a deployment file, with absolute paths. Defaults are left out, and so become those of
// the reader.
std::string write_snapshot(const Options& options);
Options read_options_snapshot(std::string_view text);

// Those of its nodes, bodies and functions: a reader must have any custom ones among them.
std::set<std::string> operators_in(const Model& model);

// Session(deployment), together with the model that it read.
std::pair<Model, Session> open_deployment(const Deployment& deployment);

}  // namespace yoke
