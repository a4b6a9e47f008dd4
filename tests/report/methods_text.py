from skinnb.report import words


def join_methods_section(results):
    return " ".join(section.text for section in words.write_methods_section(results))
