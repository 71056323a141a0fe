import polars as pl
import pytest
from pypdf import PdfWriter

from mindcast import InputError
from mindcast.api.finetuning import build_corpus
from mindcast.finetuning.articles import read_article
from mindcast.finetuning.corpus import read_passages
from tests.finetuning.factories import generate_sentences, write_article_directory


def test_headers_footers_and_references_are_removed_and_appendix_is_kept(tmp_path):
    body = generate_sentences(18, 0)
    pages = [
        body[:6],
        body[6:12],
        [*body[12:], "7. References", "Roe 2001.", "Appendix A", "More."],
    ]
    text = "\f".join(
        "\n".join([f"Journal of Rest 12, p. {number}", *lines, str(number)])
        for number, lines in enumerate(pages, 1)
    )
    (tmp_path / "a.txt").write_text(text)
    assert read_article(tmp_path / "a.txt") == " ".join([*body, "Appendix A More."])


@pytest.mark.slow
def test_pdf_is_read_without_headers_and_footers(browser, tmp_path):
    body = generate_sentences(150, 0)
    page = browser.new_page()
    page.set_content("".join(f"<p>{s}</p>" for s in [*body, "References", "Roe 2001."]))
    page.pdf(
        path=tmp_path / "a.pdf",
        display_header_footer=True,
        header_template='<p style="font-size: 9px">Journal of Rest</p>',
        footer_template='<p style="font-size: 9px" class="pageNumber"></p>',
        margin={"top": "2cm", "bottom": "2cm"},
    )
    assert read_article(tmp_path / "a.pdf").split() == " ".join(body).split()


def test_every_file_gets_a_status(tmp_path):
    articles = write_article_directory(tmp_path / "articles", 2)
    (articles / "copy.md").write_text((articles / "0.txt").read_text().upper().replace(" ", "\n"))
    (articles / "grief.md").write_text(
        f"On [Grief](x.html). {generate_sentences(30, '0 1')[0]} "
        + " ".join(generate_sentences(9, 9))
    )
    (articles / "broken.pdf").write_bytes(b"%PDF-1.4 and no more")
    (articles / "notes.docx").write_bytes(b"PK")
    scan = PdfWriter()
    scan.add_blank_page(200, 200)
    scan.write(articles / "scan.pdf")

    corpus = build_corpus(articles, ratio=0, topics=["grief", "leep"])
    statuses = [status.partition(":")[0] for status in corpus.files["status"]]
    assert statuses == [
        *("used", "used", "unreadable", "a duplicate", "used"),
        *("not PDF, text or Markdown", "scanned"),
    ]
    assert corpus.files["repeated_sentences"].to_list() == [0, 0, 0, 30, 1, 0, 0]
    assert corpus.topics.rows() == [("grief", 1), ("leep", 0)]
    assert "scan.pdf is scanned" in str(corpus)


def test_general_text_is_mixed_at_the_ratio_and_whole_articles_are_held_out(tmp_path):
    articles = write_article_directory(tmp_path / "a", 5)
    general = write_article_directory(tmp_path / "g", 20, seed=1)
    passages = read_passages(build_corpus(articles, general, held_out=0.2).save(tmp_path / "out"))
    words = pl.col("text").str.count_matches(r"\S+").sum()
    assert set(passages.group_by("kind", "held_out").agg(words).rows()) == {
        *(("domain", False, 1200), ("domain", True, 300)),
        *(("general", False, 2400), ("general", True, 1200)),
    }
    held = passages.filter("held_out", kind="domain")["text"]
    assert any(all(text in path.read_text() for text in held) for path in articles.iterdir())


def test_insufficient_general_text_error_gives_maximum_ratio(tmp_path):
    with pytest.raises(InputError, match=r"`ratio` to 0\.5\."):
        build_corpus(
            write_article_directory(tmp_path / "a", 3),
            write_article_directory(tmp_path / "g", 2, seed=1),
        )
