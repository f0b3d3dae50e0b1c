#include "frontend/text/evaluate.hpp"

#include <algorithm>
#include <cerrno>
#include <set>

#include "frontend/text/builtins.hpp"
#include "frontend/text/interpreter.hpp"
#include "frontend/trace.hpp"
#include "support/characters.hpp"
#include "support/error.hpp"
#include "support/file.hpp"
#include "support/spelling.hpp"

namespace hotfuse::text {
namespace {

using Purpose = Request::Purpose;

std::string type_name(const Array& x) { return ir::format_type(x.dtype(), x.shape()); }

/// A number takes the dtype that is asked of it, unless that would lose a fraction.
Array settle(const Array& x, DType dtype) {
  if (!x.is_weak()) return x;
  const bool fits = is_float(dtype) || (is_integer(dtype) && !is_float(x.dtype()));
  return fits ? asarray(x, dtype) : asarray(x);
}

/// The same for a stated value, whose numbers have no dtype of their own, in a list or out of one.
Array settle(std::string_view name, const Value& value, DType dtype) {
  if (value.as_list() == nullptr) return settle(to_array(name, value), dtype);
  const auto has_fraction = [](const Array& leaf) { return is_float(leaf.dtype()); };
  const bool fits = is_float(dtype) || std::ranges::none_of(leaves_of(value), has_fraction);
  return to_array(name, value, fits ? std::optional(dtype) : std::nullopt);
}

bool has_type(const Array& x, DType dtype, const Shape& shape) {
  return x.dtype() == dtype && x.shape() == shape;
}

void check_holds_arrays(std::string_view name, const Value& tree) {
  if (tree.is_leaf() || tree.is_none()) return;
  if (tree.as_list() == nullptr && tree.as_record() == nullptr) {
    fail(ErrorKind::Type, "'{}' must hold arrays and numbers, not {}", name, tree.describe());
  }
  for (const Value& item : tree.compound()->items) check_holds_arrays(name, item);
}

class Evaluator {
 public:
  Evaluator(const std::shared_ptr<const Syntax>& syntax, const Request& request)
      : syntax_(*syntax),
        request_(request),
        interpreter_(std::make_shared<Interpreter>(syntax, request.seed)) {}

  Evaluation run() {
    std::span<const SyntaxId> statements = syntax_.statements;
    while (request_.purpose != Purpose::Step && !statements.empty() &&
           !declares_array(syntax_[statements.back()].kind)) {
      statements = statements.first(statements.size() - 1);
    }
    check_given_roots();
    interpreter_->skips_draws = request_.purpose == Purpose::Measure;
    interpreter_->located([&] {
      for (const SyntaxId id : statements) take_given(syntax_[id]);
      std::size_t declared = 0;
      for (const SyntaxId id : statements) {
        execute(syntax_[id]);
        if (declares_array(syntax_[id].kind) && ++declared == request_.declarations) break;
      }
    });
    frontend::set_location(syntax_.source.name(), 0);
    for (const Port& input : result_.inputs) {
      if (input.role != Kind::State || request_.purpose != Purpose::Step) continue;
      result_.next.push_back({input.name, Kind::State, Port::From::Program, next_.at(input.name)});
    }
    return std::move(result_);
  }

 private:
  /// A size that a given array has fixed, and which array that was.
  struct BoundDim {
    std::int64_t size = 0;
    const SyntaxNode* by = nullptr;
  };

  void check_given_roots() const {
    std::set<std::string_view> roots;
    for (const SyntaxId id : syntax_.statements) {
      if (declares_array(syntax_[id].kind)) roots.insert(syntax_[id].text);
    }
    for (const auto& [name, array] : request_.given) {
      const std::string_view root = std::string_view(name).substr(0, name.find('.'));
      if (roots.contains(root)) continue;
      const std::vector<std::string_view> known(roots.begin(), roots.end());
      fail(ErrorKind::Value, "{}: the program has no input named '{}'; it has {}{}",
           syntax_.source.name(), printable(name), list_some(known), suggest(root, known));
    }
  }

  static std::string list_some(std::span<const std::string_view> names) {
    constexpr std::size_t kShown = 8;
    std::string text = names.empty() ? "none" : "";
    for (std::size_t i = 0; i < std::min(names.size(), kShown); ++i) {
      text += fmt::format("{}{}", i > 0 ? ", " : "", names[i]);
    }
    return names.size() > kShown ? fmt::format("{} and {} more", text, names.size() - kShown)
                                 : text;
  }

  [[nodiscard]] std::optional<Array> given(const std::string& name, DType dtype,
                                           std::int64_t rank) const {
    const auto found = request_.given.find(name);
    if (found == request_.given.end()) return std::nullopt;
    const Array array = settle(found->second, dtype);
    return request_.adapt ? request_.adapt(name, array, dtype, rank) : array;
  }

  [[noreturn]] void refuse_given(const std::string& name, std::string_view wanted) const {
    const Array& array = request_.given.at(name);
    fail(ErrorKind::Value, "'{}' must be {}, but was given {}", name, wanted, type_name(array));
  }

  /// Reads the sizes of named dimensions from a given array, before any line needs them.
  void take_given(const SyntaxNode& node) {
    if (node.kind == Kind::Dim) dims_[node.text];
    if (!declares_array(node.kind) || syntax_.child(node, 0).kind != Kind::Type) return;
    const SyntaxNode& type = syntax_.child(node, 0);
    const std::string name(node.text);
    interpreter_->move_to(node.offset);
    const std::optional<Array> array = given(name, *parse_dtype(type.text), type.child_count);
    if (!array) return;
    if (array->ndim() != type.child_count) {
      refuse_given(name, fmt::format("{}-dimensional", type.child_count));
    }
    typed_given_[node.text] = *array;
    for (std::uint32_t axis = 0; axis < type.child_count; ++axis) {
      const SyntaxNode& extent = syntax_.child(type, axis);
      const auto dim = extent.kind == Kind::Name ? dims_.find(extent.text) : dims_.end();
      if (dim == dims_.end()) continue;
      BoundDim& bound = dim->second;
      if (bound.by == nullptr) bound = {array->shape(axis), &node};
      if (bound.size == array->shape(axis)) continue;
      interpreter_->move_to(extent.offset);
      fail(ErrorKind::Value, "'{}' was given {}, so {} is {}, but '{}' makes it {}{}", name,
           type_name(request_.given.at(name)), extent.text, array->shape(axis), bound.by->text,
           bound.size,
           (node.kind == Kind::Data) != (bound.by->kind == Kind::Data)
               ? "; only the inputs declared with 'data' are cut into batches"
               : "");
    }
  }

  void execute(const SyntaxNode& node) {
    interpreter_->move_to(node.offset);
    if (node.kind == Kind::Dim) return declare_dim(node);
    if (declares_array(node.kind)) return declare_array(node);
    const SyntaxNode* first = &node;
    while (first->child_count > 0) first = &syntax_.child(*first, 0);
    interpreter_->use_stream(std::string(first->text));
    if (node.kind == Kind::Next || node.kind == Kind::Output) {
      const SyntaxNode& target = syntax_.child(node, 0);
      const SyntaxNode& stated = syntax_.child(node, 1);
      const Value value = interpreter_->evaluate(stated.kind == Kind::Absent ? target : stated);
      if (node.kind == Kind::Output) interpreter_->assign(target, value);
      return hand_out(node.kind, target, value);
    }
    interpreter_->execute(node);
  }

  std::int64_t extent_of(const SyntaxNode& expression) {
    const Value size = interpreter_->evaluate(expression);
    interpreter_->move_to(expression.offset);
    if (size.as<std::int64_t>() == nullptr || size.integer() < 0) {
      fail(ErrorKind::Value, "a size must be an integer, 0 or more, not {}", size.describe());
    }
    return size.integer();
  }

  void declare_dim(const SyntaxNode& node) {
    const BoundDim& bound = dims_.at(node.text);
    const SyntaxNode& stated = syntax_.child(node, 0);
    if (bound.by == nullptr && stated.kind == Kind::Absent) {
      fail(ErrorKind::Value,
           "'{0}' has no size: give an input that has it, or write 'dim {0} = 100'", node.text);
    }
    interpreter_->define(node.text, bound.by != nullptr ? bound.size : extent_of(stated));
  }

  void declare_array(const SyntaxNode& node) {
    const std::size_t first = result_.inputs.size();
    const bool is_typed = syntax_.child(node, 0).kind == Kind::Type;
    const Value value = is_typed ? typed_value(node) : tree_value(node);
    for (Port& port : std::span(result_.inputs).subspan(first)) port.declared = node.offset;
    check_given_leaves(node, std::span(result_.inputs).subspan(first));
    interpreter_->define(node.text, value);
    if (node.kind == Kind::State) states_[node.text] = value;
  }

  /// The given arrays whose names are `root` and a path.
  [[nodiscard]] auto given_under(std::string_view root) const {
    // '/' follows '.' in ASCII.
    return std::ranges::subrange(request_.given.lower_bound(std::string(root)),
                                 request_.given.lower_bound(std::string(root) + '/'));
  }

  void check_given_leaves(const SyntaxNode& node, std::span<const Port> ports) const {
    std::vector<std::string_view> names;
    for (const Port& port : ports) names.push_back(port.name);
    const std::set<std::string_view> known(names.begin(), names.end());
    for (const auto& [name, array] : given_under(node.text)) {
      if (known.contains(name)) continue;
      fail(ErrorKind::Value, "no array is named '{}'; '{}' holds {}", printable(name), node.text,
           list_some(names));
    }
  }

  Value stated_value(const SyntaxNode& node) {
    interpreter_->use_stream(fmt::format("declared {}", node.text), true);
    Value value = interpreter_->evaluate(syntax_.child(node, 1));
    interpreter_->move_to(node.offset);
    return value;
  }

  Value typed_value(const SyntaxNode& node) {
    const SyntaxNode& type = syntax_.child(node, 0);
    const DType dtype = *parse_dtype(type.text);
    ir::IntVector shape;
    for (const SyntaxId id : syntax_.children(type)) shape.push_back(extent_of(syntax_[id]));
    interpreter_->move_to(node.offset);
    Port port{std::string(node.text), node.kind};
    ir::check_shape(port.name, shape);
    const std::string wanted = ir::format_type(dtype, shape);
    if (const auto found = typed_given_.find(node.text); found != typed_given_.end()) {
      port.from = Port::From::Caller;
      port.array = found->second;
      if (!has_type(port.array, dtype, shape)) refuse_given(port.name, wanted);
    } else if (syntax_.child(node, 1).kind != Kind::Absent) {
      port.array = settle(port.name, stated_value(node), dtype);
      if (port.array.ndim() == 0) port.array = full(shape, port.array);
      if (!has_type(port.array, dtype, shape)) {
        fail(ErrorKind::Value, "'{}' is declared as {}, but its value is {}", port.name, wanted,
             type_name(port.array));
      }
    } else {
      if (request_.purpose == Purpose::Step)
        fail(ErrorKind::Value, "'{}' was not given", port.name);
      interpreter_->use_stream(fmt::format("declared {}", node.text), true);
      port.from = Port::From::Chance;
      port.array = random_input(*interpreter_, dtype, shape);
    }
    result_.inputs.push_back(port);
    return port.array;
  }

  /// The stated value gives the lists, keys and types even where every array is given.
  Value tree_value(const SyntaxNode& node) {
    const bool skipped_draws = interpreter_->skips_draws;
    interpreter_->skips_draws = skipped_draws || !given_under(node.text).empty();
    Value tree = stated_value(node);
    check_holds_arrays(node.text, tree);
    const std::vector<std::string> names = leaf_names(tree, node.text);
    const auto is_given = [&](const std::string& name) { return request_.given.contains(name); };
    if (std::exchange(interpreter_->skips_draws, skipped_draws) != skipped_draws &&
        !std::ranges::all_of(names, is_given)) {
      tree = stated_value(node);
    }
    std::vector<Array> leaves = leaves_of(tree);
    for (std::size_t i = 0; i < leaves.size(); ++i) {
      const Array stated = asarray(leaves[i]);
      leaves[i] = given(names[i], stated.dtype(), stated.ndim()).value_or(stated);
      if (!has_type(leaves[i], stated.dtype(), stated.shape()))
        refuse_given(names[i], type_name(stated));
      const Port::From from = is_given(names[i]) ? Port::From::Caller : Port::From::Program;
      result_.inputs.push_back({names[i], node.kind, from, leaves[i]});
    }
    return with_leaves(tree, leaves);
  }

  void hand_out(Kind kind, const SyntaxNode& target, const Value& value) {
    interpreter_->move_to(target.offset);
    interpreter_->charge(value.size());
    if (target.kind == Kind::Name) {
      return kind == Kind::Next ? set_next(target.text, value) : add_output(target.text, value);
    }
    const Values* items = value.as_list();
    if (items == nullptr || items->size() != target.child_count) {
      fail(ErrorKind::Value, "{} names cannot share out {}", target.child_count, value.describe());
    }
    for (std::size_t i = 0; i < items->size(); ++i)
      hand_out(kind, syntax_.child(target, i), (*items)[i]);
  }

  void add_output(std::string_view root, const Value& tree) {
    check_holds_arrays(root, tree);
    const std::vector<std::string> names = leaf_names(tree, root);
    const std::vector<Array> leaves = leaves_of(tree);
    for (std::size_t i = 0; i < names.size(); ++i) {
      result_.outputs.push_back({names[i], Kind::Output, Port::From::Program, asarray(leaves[i])});
    }
  }

  void set_next(std::string_view root, const Value& tree) {
    const Value& state = states_.at(root);
    const std::vector<Array> leaves = leaves_like(fmt::format("next {}", root), tree, state);
    const std::vector<Array> current = leaves_of(state);
    const std::vector<std::string> names = leaf_names(state, root);
    for (std::size_t i = 0; i < names.size(); ++i) {
      const Array next = settle(leaves[i], current[i].dtype());
      if (!has_type(next, current[i].dtype(), current[i].shape())) {
        fail(ErrorKind::Value, "next {0}: the state is {1}, so its next value cannot be {2}",
             names[i], type_name(current[i]), type_name(next));
      }
      next_[names[i]] = next;
    }
  }

  const Syntax& syntax_;
  const Request& request_;
  std::shared_ptr<Interpreter> interpreter_;
  std::unordered_map<std::string_view, BoundDim> dims_;
  std::unordered_map<std::string_view, Array> typed_given_;
  std::unordered_map<std::string_view, Value> states_;
  std::unordered_map<std::string, Array> next_;
  Evaluation result_;
};

Evaluation compute_at_once(const std::shared_ptr<const Syntax>& syntax, const Request& request) {
  Evaluation result;
  std::vector<Port*> wanted;
  const std::vector<Array> arrays = fused([&] {
    result = evaluate(syntax, request);
    if (request.purpose == Purpose::Step) result.inputs.clear();
    std::vector<Array> leaves;
    for (std::vector<Port>* ports : {&result.inputs, &result.outputs, &result.next}) {
      for (Port& port : *ports) {
        wanted.push_back(&port);
        leaves.push_back(port.array);
      }
    }
    return leaves;
  });
  for (std::size_t i = 0; i < wanted.size(); ++i) wanted[i]->array = arrays[i];
  return result;
}

/// Computes a declaration, and gives it to the next as the caller might have. So a declaration has
/// the same kernels whichever others were given, and a bundle or a cache that has them serves.
Evaluation initialize_in_turn(const std::shared_ptr<const Syntax>& syntax, const Request& request) {
  // Each turn reads the program from the top, so those after this many go together.
  constexpr std::size_t kMostTurns = 16;
  const auto count = static_cast<std::size_t>(std::ranges::count_if(
      syntax->statements, [&](SyntaxId id) { return declares_array((*syntax)[id].kind); }));
  Request turn = request;
  NamedArrays adapted;
  turn.adapt = [&](const std::string& name, const Array& array, DType dtype, std::int64_t rank) {
    const auto [known, is_new] = adapted.emplace(name, array);
    if (is_new && request.adapt) known->second = request.adapt(name, array, dtype, rank);
    return known->second;
  };
  Evaluation all;
  for (std::size_t done = 0; done == 0 || turn.declarations < count; ++done) {
    turn.declarations = done < kMostTurns ? done + 1 : count;
    const Evaluation some = compute_at_once(syntax, turn);
    for (const Port& port : std::span(some.inputs).subspan(all.inputs.size())) {
      turn.given.emplace(port.name, port.array);
      all.inputs.push_back(port);
    }
  }
  return all;
}

}  // namespace

std::shared_ptr<const Syntax> load_syntax(const std::string& path) {
  const std::optional<std::string> bytes = read_file(path, kMaxSourceBytes);
  if (!bytes && errno == EFBIG) {
    fail(ErrorKind::Limit, "{}: the program is longer than the limit of {} MiB", path,
         kMaxSourceBytes >> 20);
  }
  if (!bytes) fail(ErrorKind::Io, "{}: {}", path, errno_text(errno));
  return std::make_shared<const Syntax>(path, *bytes);
}

Evaluation evaluate(const std::shared_ptr<const Syntax>& syntax, const Request& request) {
  return Evaluator(syntax, request).run();
}

Evaluation compute(const std::shared_ptr<const Syntax>& syntax, const Request& request) {
  const bool goes_in_turn = request.purpose == Purpose::Initialize && !detail::is_tracing();
  return goes_in_turn ? initialize_in_turn(syntax, request) : compute_at_once(syntax, request);
}

}  // namespace hotfuse::text
