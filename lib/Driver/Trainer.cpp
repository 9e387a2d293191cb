//===- Trainer.cpp - Running a training step over data --------------------===//

#include "kiln/Driver/Trainer.h"

#include "kiln/Support/InputFile.h"
#include "kiln/Support/Nesting.h"
#include "kiln/Support/Text.h"

#include "llvm/ADT/Sequence.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/JSON.h"

#include <cmath>
#include <numeric>

using namespace kiln;
namespace json = llvm::json;

static bool isFinite(const Tensor &tensor) {
  if (tensor.getDType() == DType::F32)
    return llvm::all_of(tensor.getValues<float>(),
                        [](float x) { return std::isfinite(x); });
  return llvm::all_of(llvm::seq(tensor.getNumElements()), [&](int64_t i) {
    return std::isfinite(tensor.getAsDouble(i));
  });
}

Trainer::Trainer(Library &library, const Dataset &data,
                 const TrainingPlan &plan, Ranks &ranks)
    : library(library), data(data), plan(plan), ranks(ranks) {
  for (const auto &[name, weight] : library.getWeights())
    if (isFinite(weight))
      finiteAtFirst.insert(name);
}

Error Trainer::start() {
  if (Error error = ranks.agree())
    return error;
  double position[] = {static_cast<double>(steps), epochLossSum};
  ranks.addUp(position);
  if (!ranks.isFirst()) {
    steps = static_cast<int64_t>(position[0]);
    epochLossSum = position[1];
  }
  return ranks.attach(library);
}

int64_t Trainer::getStepsPerEpoch() const {
  return (data.size() + (plan.isBatchFixed ? 0 : plan.batch - 1)) / plan.batch;
}

double Trainer::getEpochLoss() const {
  int64_t batches = (steps - 1) % getStepsPerEpoch() + 1;
  return epochLossSum /
         static_cast<double>(std::min(batches * plan.batch, data.size()));
}

Error Trainer::prepare(const Signature &entry, ArrayRef<Tensor> batch) {
  if (library.getSignature().name != entry.name)
    if (Error error = library.selectEntry(entry.name))
      return error;
  Expected<Arguments> arguments = bindBatch(entry, batch);
  if (!arguments)
    return arguments.takeError();
  return library.prepare(std::move(*arguments));
}

ArrayRef<int64_t> Trainer::getNextRows() {
  int64_t epoch = steps / getStepsPerEpoch(),
          first = steps % getStepsPerEpoch() * plan.batch;
  if (plan.shuffleSeed && (first == 0 || order.empty())) {
    order = shuffleRows(data.size(), *plan.shuffleSeed, epoch);
  } else if (order.empty()) {
    order.resize(data.size());
    std::iota(order.begin(), order.end(), 0);
  }
  return ArrayRef(order).drop_front(first).take_front(plan.batch);
}

Expected<float> Trainer::step() {
  int64_t epoch = steps / getStepsPerEpoch();
  bool isFirst = steps % getStepsPerEpoch() == 0;
  ArrayRef<int64_t> rows = getNextRows();
  Error error = prepare(plan.step, data.gather(ranks.getShard(rows)));
  // The model may refuse a size that only some ranks have.
  if (std::exchange(lastBatch, rows.size()) != rows.size())
    error = ranks.agree(std::move(error));
  if (!error)
    error = library.call();
  if (error)
    return withSubject("training stopped at step " + Twine(steps + 1) +
                           ", in epoch " + Twine(epoch + 1) + ":",
                       std::move(error));
  double loss = library.getOutputs().front().getAsDouble(0);
  epochLossSum =
      (isFirst ? 0 : epochLossSum) + loss * static_cast<double>(rows.size());
  ++steps;
  return static_cast<float>(loss);
}

//===----------------------------------------------------------------------===//
// Held-out data
//===----------------------------------------------------------------------===//

/// Sums over the terms of a mean loss.
struct kiln::Tally {
  /// These take the first `count` labels.
  void addClasses(const Tensor &logits, const Tensor &labels, int64_t count);
  void addSquares(const Tensor &output, const Tensor &labels, int64_t count);
  /// Adds a batch of `rows` whose loss is the sum of `output`.
  void addSum(const Tensor &output, int64_t rows);

  double loss = 0;
  int64_t terms = 0, correct = 0;
};

void Tally::addClasses(const Tensor &logits, const Tensor &labels,
                       int64_t count) {
  std::vector<double> row(logits.getShape().back());
  for (int64_t i = 0, next = 0; i < count; ++i) {
    for (double &logit : row)
      logit = logits.getAsDouble(next++);
    auto highest = llvm::max_element(row);
    double sum = 0;
    for (double logit : row)
      sum += std::exp(logit - *highest);
    auto label = static_cast<size_t>(labels.getAsInteger(i));
    loss += label < row.size() ? *highest - row[label] + std::log(sum) : NAN;
    correct += static_cast<size_t>(highest - row.begin()) == label;
  }
  terms += count;
}

void Tally::addSquares(const Tensor &output, const Tensor &labels,
                       int64_t count) {
  for (int64_t i = 0; i < count; ++i)
    loss += std::pow(output.getAsDouble(i) - labels.getAsDouble(i), 2);
  terms += count;
}

void Tally::addSum(const Tensor &output, int64_t rows) {
  for (int64_t i = 0; i < output.getNumElements(); ++i)
    loss += output.getAsDouble(i) * static_cast<double>(rows);
  terms += rows;
}

int64_t kiln::countCorrect(const Tensor &logits, const Tensor &labels) {
  Tally tally;
  tally.addClasses(logits, labels, labels.getNumElements());
  return tally.correct;
}

/// Adds the batch of `held` that starts at row `first`.
Error Trainer::score(const Dataset &held, int64_t first, Tally &tally) {
  // A fixed batch is filled up from the start, with rows that do not count.
  int64_t used = std::min(plan.batch, held.size() - first),
          size = plan.isBatchFixed ? plan.batch : used;
  SmallVector<int64_t> rows;
  for (int64_t i = 0; i < size; ++i)
    rows.push_back((first + i) % held.size());
  SmallVector<Tensor, 0> batch = held.gather(rows);
  Error error = prepare(plan.run, batch);
  if (!error)
    error = library.call();
  if (error)
    return withSubject("on the held-out data:", std::move(error));

  LossKind loss = plan.loss;
  const Tensor &result = library.getOutputs().front(), &labels = batch.back();
  int64_t count = labels.getNumElements() / size * used;
  int64_t classes =
      loss == LossKind::CrossEntropy ? result.getShape().back() : 1;
  if (loss == LossKind::Tensor)
    tally.addSum(result, used);
  else if (result.getNumElements() != labels.getNumElements() * classes)
    return makeError(held.getColumns().back().source + " makes batches of " +
                     describeTensor(labels.getDType(), labels.getShape()) +
                     ", which do not fit the model's output, " +
                     describeTensor(result.getDType(), result.getShape()));
  else if (loss == LossKind::CrossEntropy)
    tally.addClasses(result, labels, count);
  else
    tally.addSquares(result, labels, count);
  return Error::success();
}

Expected<Score> Trainer::evaluate(const Dataset &held,
                                  function_ref<bool()> isCancelled) {
  // Ranks take turns at whole batches, so each is what one process would have.
  // But if that changes variables, each must do them all to stay like the rest.
  Tally tally;
  for (int64_t i = 0; i * plan.batch < held.size() && !isCancelled(); ++i)
    if (plan.runHasEffects || ranks.hasTurn(i))
      if (Error error = score(held, i * plan.batch, tally))
        return error;
  if (Error error = ranks.agree())
    return error;
  double sums[] = {tally.loss, static_cast<double>(tally.correct),
                   static_cast<double>(tally.terms)};
  if (!plan.runHasEffects)
    ranks.addUp(sums);
  auto [loss, correct, terms] = sums;
  if (plan.loss == LossKind::CrossEntropy)
    return Score{loss / terms, correct / terms};
  return Score{loss / terms, std::nullopt};
}

//===----------------------------------------------------------------------===//
// Settings
//===----------------------------------------------------------------------===//

std::string kiln::describeDifferences(const RunSettings &first,
                                      const RunSettings &second,
                                      std::pair<StringRef, StringRef> tags) {
  SmallVector<std::string> differences;
  for (const auto &[subject, value] : second)
    if (auto found = first.find(subject);
        found != first.end() && found->second != value)
      differences.push_back((subject + " (" + tags.first + " " + found->second +
                             ", " + tags.second + " " + value + ")")
                                .str());
  return llvm::join(differences, " and ");
}

Error kiln::compareSettings(Ranks &ranks, const RunSettings &settings) {
  if (Error error = ranks.agree())
    return error;
  std::string own;
  for (const auto &[subject, value] : settings)
    own += subject + '\0' + value + '\0';
  std::string text = ranks.broadcast(own);
  RunSettings first;
  for (StringRef rest = text; !rest.empty();) {
    auto [subject, more] = rest.split('\0');
    first[subject.str()] = more.split('\0').first;
    rest = more.split('\0').second;
  }
  std::string differences =
      describeDifferences(first, settings, {"there", "here"});
  if (differences.empty())
    return ranks.agree();
  return ranks.agree(
      makeError("its run differs from that of rank 0 in " + differences +
                "; start every rank with the same model, data and flags"));
}

//===----------------------------------------------------------------------===//
// Checkpoints
//===----------------------------------------------------------------------===//

Expected<NamedTensors> Trainer::getWeights() {
  NamedTensors weights = library.getWeights();
  for (const std::string &name : finiteAtFirst)
    if (!isFinite(weights.at(name)))
      return makeError("training stopped after step " + Twine(steps) +
                       ": the weight " + quote(name) +
                       " is not finite; lower the learning rate");
  return weights;
}

Error Trainer::save(StringRef path) {
  if (Error error = getWeights().takeError())
    return error;
  json::Object settings;
  for (const auto &[subject, value] : plan.settings)
    settings[subject] = value;
  std::string note;
  llvm::raw_string_ostream(note)
      << json::Value(json::Object{{"steps", steps},
                                  {"epoch_loss_sum", epochLossSum},
                                  {"settings", std::move(settings)}});
  return library.saveVariables(path, note);
}

Error Trainer::resume(StringRef path) {
  Expected<std::string> text = library.readNote(path);
  if (!text)
    return text.takeError();
  json::Value note =
      llvm::expectedToOptional(parseJSON(*text)).value_or(nullptr);

  RunSettings saved;
  json::Path::Root root;
  json::ObjectMapper fields(note, root);
  if (!fields || !fields.map("steps", steps) || steps < 0 ||
      !fields.map("epoch_loss_sum", epochLossSum) ||
      !fields.map("settings", saved))
    return makeError(
        quote(path) +
        " is not a checkpoint of `kiln train`, and "
        "has no position to resume from; give weights to --weights");
  std::string differences =
      describeDifferences(saved, plan.settings, {"then", "now"});
  if (!differences.empty())
    return makeError("the checkpoint " + quote(path) +
                     " is from another run, which differs in " + differences +
                     "; resume with what it was made with, or give "
                     "--checkpoint another file");
  order.clear();
  return library.loadVariables(path);
}
