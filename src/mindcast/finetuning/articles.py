"""Extract an article's body text, without page headers, footers and the reference list."""

import re
import unicodedata
from collections import Counter
from pathlib import Path

lazy import pypdf

from mindcast.io.formats.text import decode_text
from mindcast.utils.errors import InputError
from mindcast.utils.extras import translate_import_errors

TEXT_SUFFIXES = (".txt", ".text", ".md", ".markdown")
MARGIN_LINE_COUNT = 2  # The lines at the top and at the bottom of a page that may be a header.
# A PDF with fewer words per page is a scan, whose only text is a stamp or a caption.
MIN_WORDS_PER_PAGE = 20

PAGE_NUMBER_PATTERN = re.compile(r"(page )?[-– ]*\d+[-– ]*((of|/) ?\d+)?", re.IGNORECASE)
HEADING_TEMPLATE = r"^[#*_ \t]*(?:[\dIVX]+\.?[ \t]+)?(?:{})[*_: \t]*$"
REFERENCES_HEADING_PATTERN = re.compile(
    HEADING_TEMPLATE.format("references|bibliography|works cited|literature cited"),
    re.IGNORECASE | re.MULTILINE,
)
NEXT_SECTION_PATTERN = re.compile(
    HEADING_TEMPLATE.format(r"(?:appendi(?:x|ces)|supplementary)\b.{0,80}") + r"|^#+ ",
    re.IGNORECASE | re.MULTILINE,
)
MARKDOWN_IMAGE_PATTERN = re.compile(r"!\[[^\]]*\]\([^)]*\)")
MARKDOWN_LINK_PATTERN = re.compile(r"\[([^\]]*)\]\([^)]*\)")
LINE_BREAK_HYPHEN_PATTERN = re.compile(r"(?<=[a-z])-\n(?=[a-z])")


class UnreadableArticleError(Exception):
    """A file has no usable text. The message is the file's status in `corpus-files.csv`."""


def read_article(path: Path) -> str:
    """Read a PDF, text or Markdown file, and return its body with one paragraph per line."""
    text = "\n".join(remove_headers_and_footers(_read_pages(path)))
    text = remove_reference_list(unicodedata.normalize("NFKC", text))
    text = MARKDOWN_IMAGE_PATTERN.sub("", text)
    text = MARKDOWN_LINK_PATTERN.sub(r"\1", text)
    text = LINE_BREAK_HYPHEN_PATTERN.sub("", text)
    paragraphs = [" ".join(paragraph.split()) for paragraph in re.split(r"\n\s*\n", text)]
    if not any(paragraphs):
        raise UnreadableArticleError("empty")
    return "\n".join(filter(None, paragraphs))


def remove_headers_and_footers(pages: list[str]) -> list[str]:
    """Remove page numbers, and margin lines that recur across pages apart from their digits."""
    if len(pages) < 2:
        return pages
    lines_by_page = [page.splitlines() for page in pages]
    margins_by_page = [_find_margin_lines(lines) for lines in lines_by_page]
    page_counts = Counter(text for margins in margins_by_page for text in set(margins.values()))
    # A third of the pages suffices, because odd and even pages may have different headers.
    min_page_count = max(2, len(pages) / 3)

    cleaned_pages = []
    for lines, margins in zip(lines_by_page, margins_by_page, strict=True):
        removed_indices = {
            index
            for index, text in margins.items()
            if page_counts[text] >= min_page_count or PAGE_NUMBER_PATTERN.fullmatch(text)
        }
        body_lines = [line for index, line in enumerate(lines) if index not in removed_indices]
        cleaned_pages.append("\n".join(body_lines).strip())
    return cleaned_pages


def remove_reference_list(text: str) -> str:
    """Remove the text from the last references heading to the next section or the end.

    An earlier heading, or one in the first fifth of the text, may be in a table of contents.
    """
    headings = list(REFERENCES_HEADING_PATTERN.finditer(text))
    if not headings or headings[-1].start() < len(text) / 5:
        return text
    next_section = NEXT_SECTION_PATTERN.search(text, headings[-1].end())
    return text[: headings[-1].start()] + (text[next_section.start() :] if next_section else "")


def _find_margin_lines(lines: list[str]) -> dict[int, str]:
    """Return a page's first and last non-blank lines by index, with every number replaced by 0."""
    indices = [index for index, line in enumerate(lines) if line.strip()]
    margin_indices = indices[:MARGIN_LINE_COUNT] + indices[-MARGIN_LINE_COUNT:]
    return {index: re.sub(r"\d+", "0", lines[index].strip()) for index in margin_indices}


def _read_pages(path: Path) -> list[str]:
    suffix = path.suffix.lower()
    if suffix == ".pdf":
        return _read_pdf_pages(path)
    if suffix not in TEXT_SUFFIXES:
        raise UnreadableArticleError("not PDF, text or Markdown")
    try:
        text = decode_text(path.read_bytes(), path.name).text
    except OSError as error:
        raise UnreadableArticleError(f"unreadable: {error.strerror}") from None
    except InputError:
        raise UnreadableArticleError("unreadable: not text, or in an unknown encoding") from None
    if "\0" in text:
        raise UnreadableArticleError("unreadable: not text")
    return text.replace("\r\n", "\n").split("\f")


def _read_pdf_pages(path: Path) -> list[str]:
    with translate_import_errors("adapt"):
        reader_class = pypdf.PdfReader
    try:
        pages = [page.extract_text() for page in reader_class(path).pages]
    except Exception as error:  # A damaged file can raise any exception in the parser.
        raise UnreadableArticleError(f"unreadable: {error}") from None
    if sum(len(page.split()) for page in pages) < MIN_WORDS_PER_PAGE * len(pages):
        raise UnreadableArticleError("scanned: it needs OCR first")
    return pages
