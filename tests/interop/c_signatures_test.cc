#include "interop/c/arguments.h"
#include "interop/c/op_comments.h"
#include "tests/interop/c_fixture.h"

namespace topcell::testing {
namespace {

using ::testing::HasSubstr;

std::string signature_of(const char* name) {
  const topcell_op* op = nullptr;
  ok(topcell_op_find(name, &op));
  return text_from(topcell_op_describe, op);
}

TEST(CSignatures, HaveTypesDefaultsAndTheHeadersComment) {
  EXPECT_EQ(signature_of("sort"),
            R"({"doc":"A stable sort along `dim`, in which NaN is the largest.","draws":false,"name":"sort",)"
            R"("parameters":[{"name":"input","types":["tensor"]},{"default":-1,"name":"dim","types":["integer"]},)"
            R"({"default":false,"name":"descending","types":["bool"]}],"results":"tensors"})");
  EXPECT_THAT(signature_of("add"), HasSubstr(R"({"name":"other","types":["tensor","bool","integer","real"]})"));
  EXPECT_THAT(signature_of("conv2d"),
              HasSubstr(R"({"default":[0],"name":"padding","types":["integer","integers","text"]})"));
  EXPECT_THAT(signature_of("linear"), HasSubstr(R"({"default":null,"name":"bias","types":["tensor"]})"));
  EXPECT_THAT(signature_of("zeros"), HasSubstr(R"({"default":null,"name":"dtype","types":["dtype"]})"));
  EXPECT_THAT(signature_of("mse_loss"), HasSubstr(R"({"default":"mean","name":"reduction","types":["text"]})"));
  EXPECT_THAT(signature_of("stft"), HasSubstr(R"({"default":null,"name":"onesided","types":["bool"]})"));
  EXPECT_THAT(signature_of("cat"), HasSubstr(R"({"name":"tensors","types":["tensors"]})"));
  EXPECT_THAT(signature_of("dropout"), HasSubstr(R"({"default":0.5,"name":"p")"));
  EXPECT_THAT(signature_of("dropout"), HasSubstr(R"("draws":true)"));
}

TEST(CSignatures, FollowOverloadsGroupsAndCommentsThatLeanOnOthers) {
  EXPECT_EQ(comment_on("max").results, "varies");
  EXPECT_EQ(comment_on("unique").results, "varies");
  EXPECT_EQ(comment_on("scalar_summary").results, "none");
  EXPECT_EQ(comment_on("softsign").results, "tensor");
  EXPECT_EQ(comment_on("squeeze").doc, "Drops every dimension of size 1.\nDrops those of `dims` that have size 1.");
  EXPECT_EQ(comment_on("avg_pool3d").doc, "Each window's mean.");
  EXPECT_THAT(comment_on("fmin").doc, ::testing::StartsWith("The same for the smaller. See `fmax`: The larger,"));
}

TEST(CSignatures, AreWholeForEveryOp) {
  for (const OpEntry& entry : op_table().ops) {
    EXPECT_NE(comment_on(entry.name).doc, "") << entry.name;
    const OpProbe probe = entry.probe();
    EXPECT_LE(probe.parameters.size(), detail::c::BoundArguments::most_parameters) << entry.name;
    for (const ParameterUse& use : probe.parameters) EXPECT_NE(use.kinds, 0) << signature_of(entry.name);
  }
}

/// The least argument of a kind that the parameter takes.
Argument sample_for(const ParameterUse& use) {
  if (use.kinds & ParameterUse::integer) return use.is_operand ? Argument(ones({2, 2})) : Scalar(1);
  if (use.kinds & (ParameterUse::tensor | ParameterUse::tensors)) return tensor({{2.0, 0.5}, {0.5, 1.0}});
  return std::string(use.kinds & ParameterUse::dtype ? "float64" : "ij");
}

/// The text of the results, or else "refused". No argument may be missing or of the wrong kind.
std::string outcome_of(const OpEntry& entry, const std::vector<Argument>& arguments) try {
  manual_seed(0);
  const Tensors results = entry.call(arguments);
  const std::string_view declared = comment_on(entry.name).results;
  EXPECT_TRUE(declared != "tensor" || results.size() == 1) << entry.name;
  EXPECT_EQ(declared == "none", results.empty()) << entry.name;
  std::ostringstream text;
  for (const Tensor& result : results) text << result.dtype() << result;
  return text.str();
} catch (const Error& error) {
  EXPECT_NE(error.kind(), ErrorKind::argument) << error.what();
  return "refused";
}

TEST(CSignatures, GivingEachDefaultIsLikeLeavingItOut) {
  size_t ran = 0;
  for (const OpEntry& entry : op_table().ops) {
    std::vector<Argument> least, whole;
    for (const ParameterUse& use : entry.probe().parameters) {
      least.push_back(use.fallback ? Argument() : sample_for(use));
      whole.push_back(use.fallback.value_or(least.back()));
    }
    // It needs one of its bounds, and either will do.
    if (entry.name == std::string_view("arange")) least[0] = whole[0] = Scalar(3);
    const std::string outcome = outcome_of(entry, least);
    EXPECT_EQ(outcome_of(entry, whole), outcome) << entry.name;
    ran += outcome != "refused";
  }
  EXPECT_GT(ran, op_table().ops.size() * 2 / 3);
}

TEST(CSignatures, AskingDrawsNothingAndIsNotRecorded) {
  const std::vector<double> before = doubles(default_generator().get_state());
  const Tape tape;
  for (const OpEntry& entry : op_table().ops) signature_of(entry.name);
  EXPECT_EQ(tape.node_count(), 0);
  EXPECT_EQ(doubles(default_generator().get_state()), before);
}

}  // namespace
}  // namespace topcell::testing
