import phonenumbers
import pytest
from hypothesis import given
from hypothesis import strategies as st

from crisisflow.io.redaction import redact_text


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("RT @Ana_9: help", "RT @[user]: help"),
        ("thanks.@ana!", "thanks.@[user]!"),
        ("cc@ana@ben", "cc@[user]@[user]"),
        ("mail ana.b+x@relief.example.ph.", "mail [e-mail]."),
        ("call +63 (917) 555-0100 now", "call [phone] now"),
        ("tel:555.0100, or ٠٥٥٥٠١٠٠١٢٣", "tel:[phone], or [phone]"),
        ("see https://twitter.com/ana/photo", "see https://twitter.com/[user]/photo"),
        ("7.2 quake, 1,200,000 hit, 2013-10-15, 911", "7.2 quake, 1,200,000 hit, 2013-10-15, 911"),
    ],
)
def test_redact_text_replaces_contact_details(text, expected):
    assert redact_text(text) == expected


@given(
    st.from_regex(r"\+?0[0-9]{2}([ .-]?[0-9]{2,4}){2,3}", fullmatch=True),
    st.text("ab :", max_size=5),
)
def test_redact_text_removes_every_digit_of_phone_number(phone_number, prefix):
    assert not any(map(str.isdigit, redact_text(f"{prefix}{phone_number} please")))


@pytest.mark.parametrize(
    "text",
    [
        "2 000 000 displaced, 2 345 678 homes, 1 348 712 in all",
        "12\u202f500\u202f000 meals, 3.500.000 litres",
        "20000 - 30000 people, 1500-2000 tents, 20 000–30 000 beds, 500-1000 dead",
        "2000000 euros, +2 000 000 since Monday, 1 200 000 000 in aid",
        "1348712 displaced, 2871345 people were affected, over 1348712 homes, $12345678 in aid",
        "23456 - 34567 displaced, an estimated 1234-1567 families",
        "we are at 18.539212, -72.336412",
        "(14.5995 120.9842) or +14.5995,+120.9842 or 18,539212 -72,336412",
        "lat 14.599512 lon 120.984222, 120.984222°E",
        "2024-10-14 08:30:15, 14/10/2024 16:15, 14.10.2024 - 16.10.2024, 10/14/24 4:15",
        "open 08:00-17:30 on 14-16/10/2024, 08.30-17.30 on 14/10/24 - 16/10/24",
        "floods of 2010-2011, in 2024 20000 fled, 2010 (200 000 dead), M 7.8 - 20000 hurt",
    ],
)
def test_redact_text_keeps_facts(text):
    assert redact_text(text) == text


@pytest.mark.parametrize(
    "phone_number",
    [
        "612 345 678",
        "3456-7890",
        "555-1234",
        "98765-43210",
        "70123 - 89456",
        "06.12.10.20.30",
        "06 12 34 56 78",
        "0917 555 000",
        "171.1234567",
        "38123456",
        "+1.5550100123",
        "+49.1711234567",
        "+20 100 200 3000",
        "20 50 30 40",
        "98.765.432",
    ],
)
def test_redact_text_hides_number_that_resembles_fact(phone_number):
    assert redact_text(f"Ana {phone_number} today") == "Ana [phone] today"


@pytest.mark.parametrize(
    "template",
    ["Ana {} children trapped", "call {} injured here", "llame {} dead", "reach me over {} now"],
)
@pytest.mark.parametrize("phone_number", ["5551234", "38123456", "70123-89456", "555-1234"])
def test_redact_text_hides_phone_number_before_noun(template, phone_number):
    assert redact_text(template.format(phone_number)) == template.format("[phone]")


def test_redact_text_separates_phone_number_from_adjacent_facts():
    assert redact_text("14/10/2024 0917 555 0100 16:15") == "14/10/2024 [phone] 16:15"
    assert redact_text("call us on 2000 3000") == "call us on [phone]"


@pytest.mark.parametrize("number_format", ["E164", "INTERNATIONAL", "NATIONAL"])
@pytest.mark.parametrize("number_type", ["MOBILE", "FIXED_LINE"])
def test_redact_text_hides_example_number_of_every_region(number_format, number_type):
    leaked_texts = []
    for region in sorted(phonenumbers.SUPPORTED_REGIONS):
        type_code = getattr(phonenumbers.PhoneNumberType, number_type)
        if number := phonenumbers.example_number_for_type(region, type_code):
            format_code = getattr(phonenumbers.PhoneNumberFormat, number_format)
            text = phonenumbers.format_number(number, format_code)
            if sum(map(str.isdigit, text)) >= 7 and redact_text(text) != "[phone]":
                leaked_texts.append(text)
    assert not leaked_texts
