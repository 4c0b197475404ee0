#include <gmock/gmock.h>

#include <cmath>

#include "tests/support/scratch_folder.h"
#include "tests/support/tensors.h"

namespace topcell::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsNan;

struct Tables : ::testing::Test {
  Table read(const std::string& text, const CsvOptions& options = {}) const {
    return read_csv(folder.write("t.csv", text), options);
  }
  std::vector<double> column_x(const std::string& text, const CsvOptions& options = {}) const {
    return doubles(read(text, options).numbers("x", {float64}));
  }
  /// The message must name the file.
  std::string refusal(const std::string& text, const CsvOptions& options = {}) const {
    std::string message = error_of([&] { column_x(text, options); });
    EXPECT_THAT(message, HasSubstr("t.csv: "));
    return message;
  }
  static std::string repeated(const std::string& text, int count) {
    std::string all;
    for (int i = 0; i < count; ++i) all += text;
    return all;
  }

  ScratchFolder folder;
};

TEST_F(Tables, GiveColumnsAsNumbersAndAsLabels) {
  const Table table = read("x,kind,y\n1.5,dog,-2\n,cat,1e3\n3,,NA\n4,dog,0\n");
  EXPECT_EQ(table.size(), 4);
  EXPECT_THAT(table.names(), ElementsAre("x", "kind", "y"));
  EXPECT_THAT(doubles(table.numbers("x")), ElementsAre(1.5, IsNan(), 3, 4));
  const Tensor both = table.numbers({"y", "x"});
  EXPECT_EQ(both.dtype(), float32);
  EXPECT_EQ(both.shape(), Ints({4, 2}));
  EXPECT_THAT(doubles(both), ElementsAre(-2, 1.5, 1000, IsNan(), IsNan(), 3, 0, 4));
  const auto [indices, names] = table.labels("kind");
  EXPECT_TRUE(same_bits(indices, tensor({1, 0, -1, 1})));
  EXPECT_THAT(names, ElementsAre("cat", "dog"));
  EXPECT_TRUE(table.is_numeric("y"));
  EXPECT_FALSE(table.is_numeric("kind"));
}

TEST_F(Tables, GiveNumbersOfTheDefaultDType) {
  const Table table = read("x,y\n0.1,16777217\n");
  const DefaultDType in_doubles(float64);
  EXPECT_TRUE(same_bits(table.numbers("x"), tensor({0.1}, {float64})));
  EXPECT_THAT(doubles(table.numbers({"x", "y"})), ElementsAre(0.1, 16777217));
  EXPECT_EQ(table.numbers("x", {float32}).dtype(), float32);
}

TEST_F(Tables, AreTheSameHoweverTheyWereSaved) {
  for (const std::string text : {
           "name,x,y\nb c,1.5,2000\na,-0.25,\n",
           "name,x,y\r\nb c,1.5,2000\r\na,-0.25,",
           "name,x,y\rb c,1.5,2000\ra,-0.25,\r",
           "\xef\xbb\xbf\"name\",\"x\",\"y\"\n\"b c\",\"1.5\",\"2,000\"\n\"a\",\"-0.25\",\"\"\n",
           "name;x;y\nb c;1,5;2.000\na;-0,25;\n",
           "sep=;\nname;x;y\nb c;1,5;2 000\na;−0,25;\n",
           "name\tx\ty\nb c\t1.5\t2000\na\t-0.25\t\n",
           "name | x | y\nb c | 1.5 | 2000\na | -0.25 | \n",
           "\n\nname,x,y\n\n,,\nb c,1.5,2000\n  \na,-0.25,\n,,\n\n",
           "Sales, by name\nMarch\n\nname,x,y\nb c,1.5,2000\na,-0.25,N/A\n",
           "Sales;;\n;;\nname;x;y\nb c;1.5;2000\na;-0.25;\n",
           "name,x,y,,\nb c,150%,$2000,,\na,(0.25),,,\n",
           "name;x;y\nb c;1,5 \x80;\xa3\x32\xa0\x30\x30\x30\na;-0,25;\n",
           "name,x,y\nb c,1.5,2000\na,-0.25,\nTotal,1.25,2000\n",
       }) {
    SCOPED_TRACE(text);
    const Table table = read(text);
    EXPECT_THAT(table.names(), ElementsAre("name", "x", "y"));
    EXPECT_THAT(doubles(table.numbers({"x", "y"})), ElementsAre(1.5, 2000, -0.25, IsNan()));
    EXPECT_THAT(table.labels("name").names, ElementsAre("a", "b c"));
  }
}

TEST_F(Tables, AreConvertedFromUtf16AndFromAGivenEncoding) {
  std::string wide = "\xff\xfe";
  for (const char letter : "x\tcity\n" + repeated("1\tK\xf6ln\n", 5000)) wide += {letter, '\0'};
  EXPECT_EQ(read(wide).size(), 5000);
  EXPECT_THAT(read(wide).labels("city").names, ElementsAre("Köln"));
  EXPECT_THAT(refusal(wide + 'x'), HasSubstr("is cut off, or is not in UTF-16"));
  EXPECT_THAT(refusal(wide.substr(2)), HasSubstr("a zero byte is no text"));

  const std::string western = "x,gr\xf6\xdf\x65\n1,2\n";
  EXPECT_THAT(read(western, {.encoding = "WINDOWS-1252"}).names(), ElementsAre("x", "größe"));
  EXPECT_THAT(error_of([&] { read(western).numbers("größe"); }), HasSubstr("give its encoding"));
  EXPECT_THAT(refusal(western, {.encoding = "runes"}), HasSubstr("lists no encoding 'runes'"));
}

TEST_F(Tables, QuotesHoldSeparatorsLineBreaksAndQuotes) {
  const Table table = read("x,note\n1,\"a, b\"\n2,\"c\nd\"\n3,\"say \"\"e\"\"\"\n4,12\" pipe\n");
  EXPECT_THAT(table.labels("note").names, ElementsAre("12\" pipe", "a, b", "c\nd", "say \"e\""));
  EXPECT_THAT(refusal("x,y\n1,2\n3,\"4\n5,6\n"), HasSubstr("row 3, column 2: the quote that opens this cell is never"));
  EXPECT_THAT(refusal("x,y\n1,\"2\n3,\"4\"\n"), HasSubstr("row 2, column 2: text follows the quote"));
}

TEST_F(Tables, ARaggedRowIsNamedAsASpreadsheetNumbersIt) {
  EXPECT_THAT(refusal("x,y,z\r\n1,\"a\r\nb\",3\r\n\r\n4,5\r\n6,7,8\r\n"),
              HasSubstr("row 4, column 3: the row has 2 cells, but the header has 3"));
  const std::string text = "x,y\n1,2\n3,4,5\n6,7\n";
  EXPECT_THAT(refusal(text), HasSubstr("row 3, column 3: the row has 3 cells, but the header has 2"));
  EXPECT_THAT(column_x(text, {.skip_rows = Ints{3}}), ElementsAre(1, 6));
}

TEST_F(Tables, ACellThatIsNoNumberIsAnErrorOnlyWhereItIsUsed) {
  EXPECT_THAT(refusal("y,x\n1,2\n3,4 kg\n"), HasSubstr("row 3, column 2 (x): '4 kg' is no number"));
  for (const std::string cell : {"1.2.3", "0x10", "--1", "1e", "-", "1e999", "2024-01-02", "#DIV/0!"}) {
    EXPECT_THAT(refusal("x,y\n0.5,1\n" + cell + ",2\n"), HasSubstr("'" + cell + "' is no number"));
  }
  EXPECT_THAT(column_x("x,y\n1,2\n3,4 kg\n"), ElementsAre(1, 3));
}

TEST_F(Tables, ADecimalMarkIsNeverGuessed) {
  const std::string open = "x;y\n1.234;1\n5.678;2\n";
  EXPECT_THAT(refusal(open), HasSubstr("row 2, column 1 (x): '1.234' is another number with a decimal point"));
  EXPECT_THAT(column_x(open, {.decimal = '.'}), ElementsAre(1.234, 5.678));
  EXPECT_THAT(column_x(open, {.decimal = ','}), ElementsAre(1234, 5678));
  EXPECT_THAT(column_x("x,y\n1.234,1\n5.678,2\n"), ElementsAre(1.234, 5.678));
  EXPECT_THAT(refusal("x;y\n1,5;1\n2.5;2\n"), HasSubstr("'2.5' is no number with this column's decimal mark, ','"));
  EXPECT_THAT(refusal("x,rooms\n1.234,\"1,2\"\n2.500,3\n"), HasSubstr("give the decimal mark"));
  EXPECT_THAT(refusal("x,rooms\n\"1,234\",\"1,2\"\n\"2,500\",3\n"), HasSubstr("give the decimal mark"));
  EXPECT_THAT(refusal(open, {.decimal = ';'}), HasSubstr("must be '.' or ','"));
}

TEST_F(Tables, ALastRowThatIsCalledATotalButIsNoneIsNotDroppedUnseen) {
  const std::string text = "name,x\na,1\nb,2\nTotal,7\n";
  EXPECT_THAT(refusal(text), HasSubstr("row 4, column 1: 'Total' may be data or a row of totals"));
  EXPECT_THAT(column_x(text, {.skip_rows = Ints{}}), ElementsAre(1, 2, 7));
  EXPECT_THAT(refusal("name,x\na,1\nb,2\nTotal,3\nAverage,1.5\n"), HasSubstr("row 4, column 1: 'Total' may be data"));
  EXPECT_THAT(column_x("Sales,\nname,x\na,1\nb,2\nTotal,3\n", {.skip_rows = Ints{1}}), ElementsAre(1, 2));
  EXPECT_THAT(column_x("Sales,\n" + text, {.skip_rows = Ints{1}}), ElementsAre(1, 2, 7));
}

TEST_F(Tables, AFirstLineMayNameTheSeparator) {
  EXPECT_THAT(read("sep=;\r\ntext;label\r\ngood, fine;yes\r\n").names(), ElementsAre("text", "label"));
  EXPECT_THAT(column_x("sep=;\nx\n1,5\n2\n"), ElementsAre(1.5, 2));
  EXPECT_THAT(column_x("sep=:\nSales\n\nx:y\n1:2\n3:4\n"), ElementsAre(1, 3));
}

TEST_F(Tables, ARowThatMayBeATitleOrTheHeaderIsNotGuessed) {
  for (const std::string text : {"x,\ngood,yes\nbad,no\n", "x,,,,\n1,2,3,4,5\n6,7,8,9,0\n", "x\nhello, you\nand, so\n",
                                 "Sales,\nx,2024\n1,5\n2,6\n", "x,label,\ngood,yes,a\nbad,no,b\n",
                                 "Updated,June,,\nx,2021,2022,2023\n1,2,3,4\n5,6,7,8\n",
                                 "Updated,June,,\n\nx,2021,2022,2023\n1,2,3,4\n5,6,7,8\n"}) {
    EXPECT_THAT(refusal(text), HasSubstr("row 1 may be a title or the header")) << text;
  }
  EXPECT_THAT(column_x("x,,,,\n1,2,3,4,5\n6,7,8,9,0\n", {.skip_rows = Ints{}}), ElementsAre(1, 6));
  EXPECT_THAT(column_x("Sales,\nx,2024\n1,5\n2,6\n", {.skip_rows = Ints{1}}), ElementsAre(1, 2));
  EXPECT_THAT(column_x("Sales,\n\nx,2024\n1,5\n2,6\n"), ElementsAre(1, 2));
  EXPECT_THAT(column_x("Sales,\nx,y\n1,5\n2,6\n"), ElementsAre(1, 2));
  EXPECT_THAT(column_x("x,y,\n1,5,7\n2,6,8\n"), ElementsAre(1, 2));
}

TEST_F(Tables, EveryColumnHasANameOfItsOwn) {
  const Table table = read(",Size,x,x,X\n0,1,2,3,4\n");
  EXPECT_THAT(table.names(), ElementsAre("#1", "Size", "x", "x#4", "X"));
  EXPECT_EQ(table.position("size"), 1);
  EXPECT_EQ(table.position("X"), 4);
  EXPECT_THAT(error_of([&] { table.labels("y"); }), HasSubstr("has no column 'y', but '#1', 'Size', 'x'"));
  EXPECT_THAT(doubles(read("1,2\n3,4\n", {.header = false}).numbers("#2")), ElementsAre(2, 4));
  EXPECT_THAT(column_x("x:y\n1:2\n", {.separator = ':'}), ElementsAre(1));
  EXPECT_THAT(column_x("x\n1\n\"\"\n3\n"), ElementsAre(1, IsNan(), 3));
}

TEST_F(Tables, LabelsThatAreNumbersAreSortedByValue) {
  const auto [indices, names] = read("x,y\n10,a\n2,a\n2.0,a\nNA,a\n").labels("x");
  EXPECT_THAT(doubles(indices), ElementsAre(1, 0, 0, -1));
  EXPECT_THAT(names, ElementsAre("2", "10"));
  EXPECT_EQ(read("x\n9007199254740992\n9007199254740993\n").labels("x").names.size(), 2);
  EXPECT_THAT(read("x\n1.1\n1.10\n").labels("x").names, ElementsAre("1.1", "1.10"));
  EXPECT_THAT(read("x\n01\n1\n").labels("x").names, ElementsAre("01", "1"));
}

TEST_F(Tables, RandomNumbersComeBackWithTheirBits) {
  const Tensor numbers = Draw().reals({3000, 3}, -1e6, 1e6);
  std::ostringstream text;
  text.precision(17);
  text << "a,b,c\n";
  for (int i = 0; const double number : doubles(numbers)) text << number << (++i % 3 == 0 ? "\r\n" : ",");
  const Table table = read(text.str());
  EXPECT_TRUE(same_bits(table.numbers(table.names(), {float64}), numbers));
  EXPECT_TRUE(same_bits(table.numbers(table.names()), numbers.to(float32)));
}

TEST_F(Tables, FilesWithoutATableOrPastALimitAreRefused) {
  EXPECT_THAT(refusal(""), HasSubstr("is empty"));
  EXPECT_THAT(refusal("x,y\n"), HasSubstr("has a header, but no rows"));
  EXPECT_THAT(refusal(std::string("PK\3\4\0\0", 6)), HasSubstr("save a workbook as CSV"));
  for (const std::string cell : {"1,", "1;"}) {
    EXPECT_THAT(refusal(repeated(cell, 100'000) + "1\n"), HasSubstr("row 1 has more than the limit of 100000 columns"));
  }
  EXPECT_THAT(refusal("x,y\n1," + std::string((1 << 20) + 1, 'a')), HasSubstr("row 2, column 2: the cell is longer"));
  EXPECT_THAT(refusal("x,y\n1,\"" + std::string(2 << 20, 'a')), HasSubstr("limit of 1048576 bytes"));
  EXPECT_THAT(error_of([&] { read_csv(folder.path() + "/absent.csv"); }), HasSubstr("absent.csv: cannot be opened"));
  EXPECT_THAT(error_of([&] { read("x\n1\n").numbers("x", {int64}); }), HasSubstr("need a floating dtype"));
}

TEST_F(Tables, AColumnThatIsReadOnATapeIsAConstant) {
  const Table table = read("x,y\n1,2\n3,4\n");
  const Tensor w = parameter(ones(2));
  const Cell cell("train");
  for (const std::string name : {"x", "y", "x"}) {
    Tape tape(cell);
    const Tensor gradient = tape.gradient(sum(w * table.numbers(name)), w)[w];
    EXPECT_TRUE(same_bits(gradient, table.numbers(name)));
  }
  EXPECT_EQ(cell.stats().reused, 2);
}

}  // namespace
}  // namespace topcell::testing
