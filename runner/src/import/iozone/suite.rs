//! iozone's tests, under the names that each of its outputs has for them.

pub struct Test {
    /// kmatrix's own.
    pub name: &'static str,
    /// The number after `-i`.
    pub selector: &'static str,
    /// In the second line of auto mode's heading.
    pub heading: &'static str,
    /// The titles of its `-R` reports, and who has it in throughput mode, in letters alone.
    titles: &'static str,
}

const fn test(
    name: &'static str,
    selector: &'static str,
    heading: &'static str,
    titles: &'static str,
) -> Test {
    Test { name, selector, heading, titles }
}

/// In the order of auto mode's columns. The last has none.
pub static TESTS: [Test; 22] = [
    test("write", "0", "write", "writer initialwrite initialwriters"),
    test("rewrite", "0", "rewrite", "rewrite rewriter rewriters"),
    test("read", "1", "read", "read reader readers"),
    test("reread", "1", "reread", "reread rereader rereaders"),
    test("random-read", "2", "read", "randomread randomreaders"),
    test("random-write", "2", "write", "randomwrite randomwriters"),
    test("backward-read", "3", "read", "backwardread reverseread reversereaders"),
    test("record-rewrite", "4", "rewrite", "recordrewrite"),
    test("stride-read", "5", "read", "strideread stridereaders"),
    test("fwrite", "6", "fwrite", "fwrite fwriters"),
    test("frewrite", "6", "frewrite", "refwrite"),
    test("fread", "7", "fread", "fread freaders"),
    test("freread", "7", "freread", "refread"),
    test("pwrite", "9", "pwrite", "pwrite pwritewriters"),
    test("repwrite", "9", "repwrite", "repwrite"),
    test("pread", "10", "pread", "pread preadreaders"),
    test("repread", "10", "repread", "repread"),
    test("pwritev", "11", "pwritev", "pwritev"),
    test("repwritev", "11", "repwritev", "repwritev"),
    test("preadv", "12", "preadv", "preadv"),
    test("repreadv", "12", "repreadv", "repreadv"),
    test("mixed", "8", "", "mixedworkload"),
];

pub fn letters(text: &str) -> String {
    text.chars().filter(char::is_ascii_alphabetic).collect::<String>().to_lowercase()
}

pub fn titled(title: &str) -> Option<&'static Test> {
    let title = letters(title);
    TESTS.iter().find(|test| test.titles.split(' ').any(|known| known == title))
}
