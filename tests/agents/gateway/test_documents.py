from tests.fakes.messages import say
from tests.fakes.messages_bill import PDF_TOKENS

PDF = {"type": "document", "source": {"type": "base64", "media_type": "application/pdf", "data": "JVBERi0="}}


async def test_a_pdf_is_reserved_for_by_the_providers_count(rig):
    roomy = await rig("messages", lambda _: say("Hi"), tokens=2 * PDF_TOKENS)
    assert (await roomy.call(turns=[[PDF]])).is_success
    assert roomy.fake.requests[0].messages[0]["content"] == [PDF]
    # What is left would hold the file's bytes many times over.
    assert (await roomy.call(turns=[[PDF, PDF]])).status_code == 402
    assert len(roomy.fake.requests) == 1


async def test_a_pdf_that_is_not_counted_gives_way_to_a_note(rig):
    at = await rig("messages", lambda _: say("Hi"))
    at.fake.counts_tokens = False
    assert (await at.call(turns=[[PDF]])).is_success
    assert "pdftotext" in at.fake.requests[0].prompt
    assert at.fake.billed_tokens < PDF_TOKENS
