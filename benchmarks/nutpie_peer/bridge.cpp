// A C interface to the Stan model that is included before this file.
#include <stan/io/json/json_data.hpp>
#include <stan/model/log_prob_grad.hpp>
#include <sstream>

static stan::model::model_base* model;
static std::string names;

static stan::json::json_data parse(const char* json) {
  std::istringstream text(json);
  return stan::json::json_data(text);
}

static Eigen::VectorXd read(const double* point) {
  return Eigen::Map<const Eigen::VectorXd>(point, model->num_params_r());
}

extern "C" {

int load(const char* data) {
  auto context = parse(data);
  model = &new_model(context, 1, nullptr);
  return model->num_params_r();
}

const char* parameter_names() {
  std::vector<std::string> each;
  model->constrained_param_names(each, false, false);
  names.clear();
  for (const auto& name : each) names += name + " ";
  return names.c_str();
}

void unconstrain(const char* values, double* out) {
  Eigen::VectorXd point(model->num_params_r());
  model->transform_inits(parse(values), point, nullptr);
  std::copy_n(point.data(), point.size(), out);
}

void constrain(const double* point, double* out) {
  static auto rng = stan::services::util::create_rng(1, 0);
  Eigen::VectorXd free = read(point), values;
  model->write_array(rng, free, values, false, false);
  std::copy_n(values.data(), values.size(), out);
}

double log_density(const double* point, double* out) {
  Eigen::VectorXd free = read(point), gradient;
  try {
    double value = stan::model::log_prob_grad<true, true>(*model, free, gradient);
    std::copy_n(gradient.data(), gradient.size(), out);
    return value;
  } catch (const std::exception&) {
    return -INFINITY;
  }
}
}
