// `yoke explain`: the plan as text or JSON, or in a file of any of its forms.
#include <boost/algorithm/string/predicate.hpp>
#include <yoke/session.hpp>
#include <yoke/text_file.hpp>

#include "commands.hpp"
#include "report.hpp"

namespace yoke::cli {
namespace {

std::string in_the_form_of(const std::string& file, const Explanation& plan, bool every_node) {
  if (boost::iends_with(file, ".svg")) return plan.to_svg();
  if (boost::iends_with(file, ".html")) return plan.to_html();
  if (boost::iends_with(file, ".json")) return plan.to_json() + '\n';
  return plan.to_text(every_node);
}

}  // namespace

void explain_command(const Request& request) {
  Deployment deployment = deploy(request);
  const std::optional<std::string>& file = request.output;
  show_progress("Compiling");
  const Model model = load_model(deployment, request);
  if (file) {
    check_writable("--output", *file, {".svg", ".html", ".json", ".txt"}, request, deployment,
                   model);
  }
  const Explanation plan = Session(model, deployment.options).explain();
  if (file) save_text(*file, in_the_form_of(*file, plan, request.every_node));
  if (request.json) {
    print(plan.to_json() + '\n');
  } else {
    print(file ? "The plan is saved in " + *file + '\n' : plan.to_text(request.every_node));
  }
}

}  // namespace yoke::cli
